#pragma once

// ONNX's ops in terms of ours. Each is read in two steps, so that attributes can be refused even
// where an earlier refusal has left the inputs unknown.

#include <cstddef>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "server/models/onnx/attributes.h"
#include "server/models/onnx/context.h"

namespace convserve::onnx {

// A node's first output, or as many of them as we have.
struct Outputs {
  // NOLINTBEGIN(google-explicit-constructor)
  Outputs(ValueId only) : values{only} {}
  Outputs(std::vector<ValueId> all) : values(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<ValueId> values;
};

// Adds a node to the graph.
using Lowering = std::function<Outputs(Context&)>;

struct OpReader {
  size_t most_inputs;
  std::function<Lowering(Attributes&)> read;
};

// An op outside ONNX's own domain is named with its domain, as in "com.microsoft.FusedConv".
using OpTable = std::map<std::string_view, OpReader>;

// For an op that has no attributes.
inline OpReader Plain(size_t most_inputs, Lowering lowering) {
  return {most_inputs, [lowering = std::move(lowering)](Attributes&) { return lowering; }};
}

// One for each file in ops/.
OpTable ActivationOps();
OpTable ArithmeticOps();
OpTable ConstantOps();
OpTable IndexingOps();
OpTable NormalizationOps();
OpTable ProductOps();
OpTable QuantizedOps();
OpTable ReductionOps();
OpTable ReshapingOps();
OpTable ResizingOps();
OpTable SlicingOps();
OpTable LayerOps();

// The activation that ONNX Runtime's fused ops name in their attributes.
ActivationFunction TakeFusedActivation(Attributes& attributes);

}  // namespace convserve::onnx
