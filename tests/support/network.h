#pragma once

// Graphs of many nodes: building them briefly, and what they must give.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/graph/lowering.h"
#include "kernels/graph/passes/passes.h"
#include "tests/support/oracle.h"
#include "tests/support/random.h"

namespace convserve::testing {

// A GraphBuilder that makes up its tensors. The constants depend on `seed` alone, not on the
// inputs' sizes, so networks that differ only in their samples can share a batch.
class Network : public GraphBuilder {
 public:
  explicit Network(uint64_t seed = 1, Folder folder = nullptr);

  ValueId Input(const TensorType& type);
  ValueId Input(const Array& array);
  ValueId Constant(const TensorType& type);
  ValueId Constant(const Array& array);
  ValueId Scalar(double value);

  // It keeps the height, the width, the format and roughly the magnitude.
  ValueId Conv(ValueId x, int64_t filters, int64_t kernel = 1, bool bias = true);
  ValueId BatchNorm(ValueId x);
  ValueId Activate(std::string_view name, ValueId x);
  ValueId Add(ValueId a, ValueId b) { return AddBinary(*this, BinaryKind::kAdd, a, b); }
  ValueId Multiply(ValueId a, ValueId b) { return AddBinary(*this, BinaryKind::kMultiply, a, b); }

  // The network can be added to afterwards.
  GraphPointer Finish(std::vector<ValueId> outputs) const;
  const std::vector<Array>& inputs() const { return inputs_; }

 private:
  Random constants_;
  Random samples_;
  std::vector<Array> inputs_;
};

// The oracle's results, node by node, each rounded to its dtype. Errors add up along a graph, so
// the bounds are 1e-4 of an output's largest value, or of 1. They are for float32.
std::vector<Expected> Interpret(const Graph& graph, const std::vector<Array>& inputs);

// The ops in running order: "Conv2d+ Clone". A plus marks a fused activation.
std::string Outline(const Graph& graph);

// About a dozen float32 layers of every kind that the passes look at, with several inputs and
// outputs. `seed` decides all but the batch. Only with `mixing` may a layer mix samples.
struct RandomNetwork {
  RandomNetwork(uint64_t seed, int64_t samples, bool mixing = false);

  Network network;
  GraphPointer graph;
};

}  // namespace convserve::testing
