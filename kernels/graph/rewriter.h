#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/graph/graph.h"

namespace convserve {

// Builds a graph anew, in its order, and leaves out what no output needs. A subclass says what
// becomes of each input, node and output. The new nodes keep the labels of the old.
class Rewriter {
 public:
  explicit Rewriter(const Graph& original) : graph(original), renamed_(original.values.size()) {}
  virtual ~Rewriter() = default;

  GraphPointer Run() &&;

 protected:
  // Each returns the new value that stands for the old one.
  virtual ValueId AddInput(size_t /*index*/, const TensorType& type) {
    return builder.AddInput(type);
  }
  virtual ValueId AddConstant(const Value& value) { return builder.AddValue(value); }
  virtual ValueId AddNode(const Node& node) {
    return builder.AddNode(node.op, Renamed(node.operands));
  }
  virtual ValueId AddOutput(ValueId value) { return Renamed(value); }

  // A constant is added when it is first asked for.
  ValueId Renamed(ValueId value);
  std::vector<ValueId> Renamed(std::vector<ValueId> values);

  const Graph& graph;
  // The graph was accepted already, so the nodes that are added must not get it refused.
  GraphBuilder builder{nullptr, SIZE_MAX};

 private:
  std::vector<std::optional<ValueId>> renamed_;
};

}  // namespace convserve
