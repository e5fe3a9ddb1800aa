#pragma once

// Each op's attributes, added to a graph. Each function returns the op's output.

#include <vector>

#include "convserve/v1/convserve.pb.h"
#include "kernels/graph/graph.h"

namespace convserve::wire {

// There is at least one.
using Values = std::vector<ValueId>;

ValueId AddOp(GraphBuilder& graph, const v1::ActivationAttributes& op, Values operands);
ValueId AddOp(GraphBuilder& graph, const v1::ActivationBackwardAttributes& op, Values operands);
ValueId AddOp(GraphBuilder& graph, const v1::CloneAttributes& op, Values operands);
ValueId AddOp(GraphBuilder& graph, const v1::Conv2dAttributes& op, Values operands);
ValueId AddOp(GraphBuilder& graph, const v1::FoldAttributes& op, Values operands);
ValueId AddOp(GraphBuilder& graph, const v1::PadAttributes& op, Values operands);
ValueId AddOp(GraphBuilder& graph, const v1::QuantizedConv2dAttributes& op, Values operands);
ValueId AddOp(GraphBuilder& graph, const v1::UnfoldAttributes& op, Values operands);

// Any node of a graph, with any number of operands.
ValueId AddNode(GraphBuilder& graph, const v1::Node& node, Values operands);

// An input or a constant. A tensor of rank 3 is no image, so channels-last bytes are put in order.
ValueId AddTensor(GraphBuilder& builder, Value value);

}  // namespace convserve::wire
