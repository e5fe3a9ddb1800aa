#pragma once

#include <fmt/core.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace convserve::onnx {

// What is wrong with a model. Nodes of one op with the same fault are told once, with their count.
class Problems {
 public:
  void Add(const std::string& label, const std::string& op, const std::string& fault) {
    const auto [entry, is_new] = places_.try_emplace({op, fault}, all_.size());
    if (is_new) all_.push_back({label, fault});
    ++all_[entry->second].count;
  }

  bool empty() const { return all_.empty(); }

  std::string Summary() const {
    std::string text;
    for (const auto& [label, fault, count] : all_) {
      text += fmt::format("{}{}{}: {}", text.empty() ? "" : ". ", label,
                          count > 1 ? fmt::format(" and {} more", count - 1) : "", fault);
    }
    return text;
  }

 private:
  struct Problem {
    std::string label;  // of the first
    std::string fault;
    int count = 0;
  };

  std::vector<Problem> all_;
  std::map<std::pair<std::string, std::string>, size_t> places_;
};

}  // namespace convserve::onnx
