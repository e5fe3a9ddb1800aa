#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/tensor/error.h"
#include "server/models/onnx/element.h"

namespace convserve::onnx {

// A node's attributes. Reading one takes it, so that what no op understood is left to be refused.
struct Attributes {
  // The first stands for the kinds that no op reads, such as graphs.
  using Value =
      std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>, Literal>;

  template <typename T>
  std::optional<T> Take(const std::string& name) {
    auto entry = left.extract(name);
    if (entry.empty()) return {};
    T* value = std::get_if<T>(&entry.mapped());
    if (value == nullptr) Refuse("attribute {} has the wrong type", name);
    return std::move(*value);
  }

  template <typename T>
  T Require(const std::string& name) {
    std::optional<T> value = Take<T>(name);
    if (!value) Refuse("attribute {} is missing", name);
    return *std::move(value);
  }

  int64_t Integer(const std::string& name, int64_t fallback) {
    return Take<int64_t>(name).value_or(fallback);
  }
  float Float(const std::string& name, float fallback) {
    return Take<float>(name).value_or(fallback);
  }

  // The first choice is the default.
  template <typename T>
  T Choose(const std::string& name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    const std::optional<std::string> given = Take<std::string>(name);
    std::vector<std::string_view> known;
    for (const auto& [text, choice] : choices) {
      if (given.value_or("").empty() || *given == text) return choice;
      known.push_back(text);
    }
    Refuse("{} is {}; expected one of {}", name, Quoted(given.value_or("")),
           fmt::join(known, ", "));
  }

  // For a switch that we have only in its off position.
  void RequireZero(const std::string& name) {
    if (const int64_t value = Integer(name, 0); value != 0) {
      Refuse("{} is {}; only 0 is supported", name, value);
    }
  }

  // For those that cannot change the results of a node that is accepted.
  void Discard(std::initializer_list<std::string> names) {
    for (const std::string& name : names) left.erase(name);
  }

  int64_t opset = 0;
  size_t outputs = 1;  // up to the last that the node names
  std::map<std::string, Value> left;
};

}  // namespace convserve::onnx
