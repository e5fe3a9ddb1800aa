// The ops that exist only as nodes of a graph.

#include <cmath>
#include <utility>

#include "kernels/graph/lowering.h"
#include "kernels/tensor/error.h"
#include "server/wire/ops.h"
#include "server/wire/window.h"

namespace convserve::wire {
namespace {

// The operands of a node that takes exactly `count`.
Values Exactly(size_t count, const Values& operands) {
  if (operands.size() != count) Refuse("it has {} inputs; expected {}", operands.size(), count);
  return operands;
}

ValueId AddTwo(GraphBuilder& graph, BinaryKind kind, const Values& operands) {
  return AddBinary(graph, kind, Exactly(2, operands)[0], operands[1]);
}

ValueId AddPrelu(GraphBuilder& graph, Values operands) {
  const Shape input = graph.type(Exactly(2, operands)[0]).shape;
  const TensorType slope = graph.type(operands[1]);
  Shape shape;
  if (slope.elements() != 1) {
    if (input.size() < 2 || slope.shape != Shape{input[1]}) {
      Refuse("the slope's shape is {}; expected one number, or one for each channel of {}",
             ToString(slope.shape), ToString(input));
    }
    shape.assign(input.size() - 1, 1);
    shape[0] = input[1];
  }
  return AddBinary(graph, BinaryKind::kPrelu, operands[0], AddReshape(graph, operands[1], shape));
}

ValueId AddPool(GraphBuilder& graph, PoolKind kind, const v1::PoolAttributes& op, Values operands) {
  const bool average = kind == PoolKind::kAverage;
  if (!average && op.has_count_include_pad()) Refuse("count_include_pad is only for averages");
  Pool pool{kind, DecodeExtent("kernel_size", op.kernel_size(), true), DecodeWindow(op),
            op.ceil_mode(), average && (!op.has_count_include_pad() || op.count_include_pad())};
  if (op.stride().empty()) pool.window.stride = pool.kernel;
  return graph.AddNode(pool, std::move(operands));
}

int64_t AxisOr(const v1::AxisAttributes& op, int64_t fallback) {
  return op.has_axis() ? op.axis() : fallback;
}

ValueId AddFlatten(GraphBuilder& graph, int64_t axis, ValueId input) {
  const TensorType type = graph.type(input);
  if (axis < 0 && axis >= -std::ssize(type.shape)) axis += std::ssize(type.shape);
  CheckAxis(axis, type);
  Shape shape(type.shape.begin(), type.shape.begin() + axis);
  shape.push_back(TensorType{type.dtype, {type.shape.begin() + axis, type.shape.end()}}.elements());
  return AddReshape(graph, input, shape);
}

ValueId AddReshapeNode(GraphBuilder& graph, const v1::ReshapeAttributes& op, ValueId input) {
  if (std::cmp_greater(op.shape_size(), kMaxRank)) {
    Refuse("shape has {} axes; the limit is {}", op.shape_size(), kMaxRank);
  }
  const Shape before = graph.type(input).shape;
  Shape shape(op.shape().begin(), op.shape().end());
  for (size_t i = 0; i < shape.size() && i < before.size(); ++i) {
    if (shape[i] == 0) shape[i] = before[i];
  }
  return AddReshape(graph, input, shape);
}

ValueId AddResize(GraphBuilder& graph, const v1::ResizeAttributes& op, ValueId input) {
  const TensorType type = graph.type(input);
  CheckImage("input", type);
  if (op.size().empty() == op.scale_factor().empty()) Refuse("give one of size and scale_factor");
  const bool nearest = DecodeEnum<int>("mode", op.mode()) == 0;
  if (nearest && op.align_corners()) Refuse("align_corners is only for the bilinear mode");
  Resize resize{.size = DecodeExtent("size", op.size()),
                .interpolation = nearest ? Interpolation::kFloor : Interpolation::kLinear,
                .coordinates = nearest              ? Coordinates::kAsymmetric
                               : op.align_corners() ? Coordinates::kAlignCorners
                                                    : Coordinates::kHalfPixel};
  if (const int count = op.scale_factor_size(); count > 0) {
    if (count > 2)
      Refuse("scale_factor has {} numbers; expected one, or two: height, width", count);
    const std::array scale = {op.scale_factor(0), op.scale_factor(count - 1)};
    resize.size = {ScaledSize(type.height(), scale[0]), ScaledSize(type.width(), scale[1])};
    // As in PyTorch, aligned corners go by the sizes alone.
    if (!op.align_corners()) resize.scale = scale;
  }
  return graph.AddNode(resize, {input});
}

}  // namespace

ValueId AddNode(GraphBuilder& graph, const v1::Node& node, Values operands) {
  if (operands.empty()) Refuse("it has no inputs");
  const auto only = [&] { return Exactly(1, operands)[0]; };
  using Node = v1::Node;
  switch (node.op_case()) {
    case Node::kConv2D: return AddOp(graph, node.conv2d(), operands);
    case Node::kQuantizedConv2D: return AddOp(graph, node.quantized_conv2d(), operands);
    case Node::kUnfold: return AddOp(graph, node.unfold(), operands);
    case Node::kFold: return AddOp(graph, node.fold(), operands);
    case Node::kPad: return AddOp(graph, node.pad(), operands);
    case Node::kClone: return AddOp(graph, node.clone(), operands);
    case Node::kActivation: return AddOp(graph, node.activation(), operands);
    case Node::kActivationBackward: return AddOp(graph, node.activation_backward(), operands);
    case Node::kAdd: return AddTwo(graph, BinaryKind::kAdd, operands);
    case Node::kSubtract: return AddTwo(graph, BinaryKind::kSubtract, operands);
    case Node::kMultiply: return AddTwo(graph, BinaryKind::kMultiply, operands);
    case Node::kDivide: return AddTwo(graph, BinaryKind::kDivide, operands);
    case Node::kPrelu: return AddPrelu(graph, operands);
    case Node::kMaxPool2D: return AddPool(graph, PoolKind::kMax, node.max_pool2d(), operands);
    case Node::kAvgPool2D: return AddPool(graph, PoolKind::kAverage, node.avg_pool2d(), operands);
    case Node::kGlobalMaxPool2D: return AddGlobalPool(graph, PoolKind::kMax, only());
    case Node::kGlobalAvgPool2D: return AddGlobalPool(graph, PoolKind::kAverage, only());
    case Node::kBatchNorm:
      return AddBatchNorm(graph, operands,
                          node.batch_norm().has_eps() ? node.batch_norm().eps() : 1e-5);
    case Node::kLinear: return AddLinear(graph, operands, node.linear().tf32());
    case Node::kConcat: return AddConcat(graph, operands, AxisOr(node.concat(), 1));
    case Node::kFlatten: return AddFlatten(graph, AxisOr(node.flatten(), 1), only());
    case Node::kReshape: return AddReshapeNode(graph, node.reshape(), only());
    case Node::kSoftmax: return AddSoftmax(graph, only(), AxisOr(node.softmax(), -1));
    case Node::kResize: return AddResize(graph, node.resize(), only());
    case Node::OP_NOT_SET: break;
  }
  Refuse("it has no op, or one that this server does not know");
}

}  // namespace convserve::wire
