#pragma once

#include <cudnn_graph.h>

#include <cstddef>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

namespace convserve::stand_in {

// What a cuDNN descriptor was told. Reading an attribute that was never set throws.
struct Record {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<std::byte>> values;
  std::map<Name, std::vector<std::shared_ptr<const Record>>> links;
  std::vector<cudnnBackendNumericalNote_t> notes;  // of an execution plan's engine
  int place = 0;                                   // of a plan, among those of its graph
  bool has_run = false;                            // of a plan
  mutable int plans = 0;                           // of a graph

  template <typename T>
  std::vector<T> All(Name name) const {
    const std::vector<std::byte>& bytes = values.at(name);
    std::vector<T> result(bytes.size() / sizeof(T));
    std::memcpy(result.data(), bytes.data(), bytes.size());
    return result;
  }

  template <typename T>
  T One(Name name) const {
    T result;
    std::memcpy(&result, &values.at(name).at(0), sizeof(T));
    return result;
  }

  const Record& Link(Name name) const { return *links.at(name).at(0); }
};

}  // namespace convserve::stand_in
