#pragma once

// ONNX's ops in terms of ours. Each is read in two steps, so that attributes can be refused even
// where an earlier refusal has left the inputs unknown.

#include <cstddef>
#include <functional>
#include <map>
#include <string_view>

#include "server/models/onnx/attributes.h"
#include "server/models/onnx/context.h"

namespace convserve::onnx {

// Adds a node to the graph, and gives its first output.
using Lowering = std::function<Symbol(Context&)>;

struct OpReader {
  size_t most_inputs;
  std::function<Lowering(Attributes&)> read;
};

using OpTable = std::map<std::string_view, OpReader>;

// For an op that has no attributes.
inline OpReader Plain(size_t most_inputs, Lowering lowering) {
  return {most_inputs, [lowering = std::move(lowering)](Attributes&) { return lowering; }};
}

// One for each file in ops/.
OpTable ActivationOps();
OpTable ArithmeticOps();
OpTable ConstantOps();
OpTable LayerOps();
OpTable ReshapingOps();
OpTable ResizingOps();
OpTable WindowOps();

}  // namespace convserve::onnx
