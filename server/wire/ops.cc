#include "server/wire/ops.h"

#include <optional>
#include <utility>

#include "kernels/graph/lowering.h"
#include "kernels/tensor/error.h"
#include "server/wire/tensor.h"
#include "server/wire/window.h"

namespace convserve::wire {
namespace {

template <typename Attributes>
Format OutputFormat(const GraphBuilder& graph, const Attributes& op, ValueId preserved) {
  return DecodeFormat("memory_format", op.memory_format(), graph.type(preserved).format);
}

template <typename Attributes>
Convolution DecodeConvolution(const GraphBuilder& graph, const Attributes& op, ValueId input) {
  return {DecodeWindow(op), op.has_groups() ? op.groups() : 1, OutputFormat(graph, op, input)};
}

// For an op that cannot choose its output's format.
template <typename Attributes>
ValueId AddAndFormat(GraphBuilder& graph, const Attributes& attributes, Op op, Values operands) {
  const ValueId output = graph.AddNode(std::move(op), std::move(operands));
  return InFormat(graph, output, OutputFormat(graph, attributes, output));
}

ActivationFunction DecodeActivation(const v1::ActivationFunction& function) {
  std::vector<NamedParameter> given;
  if (function.has_negative_slope()) given.push_back({"negative_slope", function.negative_slope()});
  if (function.has_alpha()) given.push_back({"alpha", function.alpha()});
  if (function.has_beta()) given.push_back({"beta", function.beta()});
  if (function.has_gamma()) given.push_back({"gamma", function.gamma()});
  if (function.has_min_val()) given.push_back({"min_val", function.min_val()});
  if (function.has_max_val()) given.push_back({"max_val", function.max_val()});
  if (function.has_threshold()) given.push_back({"threshold", function.threshold()});
  return FindActivation(function.name(), given, function.approximate());
}

std::optional<Requantization> DecodeRequantization(const v1::QuantizedConv2dAttributes& op,
                                                   DType input) {
  if (!op.has_y_scale()) {
    for (const auto& [field, set] : {std::pair{"x_scale", op.has_x_scale()},
                                     {"w_scale", !op.w_scale().empty()},
                                     {"y_zero_point", op.y_zero_point() != 0},
                                     {"y_dtype", op.y_dtype() != v1::DTYPE_UNSPECIFIED},
                                     {"rounding", op.rounding() != v1::ROUNDING_UNSPECIFIED}}) {
      if (set) Refuse("{} is set without y_scale; the int32 output would ignore it", field);
    }
    return std::nullopt;
  }
  if (!op.has_x_scale()) Refuse("x_scale is missing; y_scale needs it");
  if (op.w_scale().empty()) Refuse("w_scale is missing; y_scale needs it");
  return Requantization{op.x_scale(),
                        {op.w_scale().begin(), op.w_scale().end()},
                        op.y_scale(),
                        op.y_zero_point(),
                        DecodeDType("y_dtype", op.y_dtype(), input),
                        DecodeEnum<Rounding>("rounding", op.rounding())};
}

}  // namespace

ValueId AddOp(GraphBuilder& graph, const v1::ActivationAttributes& op, Values operands) {
  return AddAndFormat(graph, op, Activation{DecodeActivation(op.activation())},
                      std::move(operands));
}

ValueId AddOp(GraphBuilder& graph, const v1::ActivationBackwardAttributes& op, Values operands) {
  const TensorType input = graph.type(operands.back());
  if (graph.type(operands[0]).shape == input.shape) {
    operands[0] = InFormat(graph, operands[0], input.format);
  }
  return AddAndFormat(graph, op,
                      ActivationBackward{DecodeActivation(op.activation()), op.from_output()},
                      std::move(operands));
}

ValueId AddOp(GraphBuilder& graph, const v1::CloneAttributes& op, Values operands) {
  const Clone clone{DecodeDType("dtype", op.dtype(), graph.type(operands[0]).dtype),
                    OutputFormat(graph, op, operands[0])};
  return graph.AddNode(clone, std::move(operands));
}

ValueId AddOp(GraphBuilder& graph, const v1::Conv2dAttributes& op, Values operands) {
  const Conv2d conv{DecodeConvolution(graph, op, operands[0]),
                    op.has_activation() ? DecodeActivation(op.activation()) : ActivationFunction{},
                    op.tf32()};
  return AddConv2d(graph, conv, DecodeEnum<PadMode>("padding_mode", op.padding_mode()),
                   std::move(operands));
}

ValueId AddOp(GraphBuilder& graph, const v1::FoldAttributes& op, Values operands) {
  const Fold fold{DecodeExtent("output_size", op.output_size(), true),
                  DecodeExtent("kernel_size", op.kernel_size(), true), DecodeWindow(op)};
  return AddAndFormat(graph, op, fold, std::move(operands));
}

ValueId AddOp(GraphBuilder& graph, const v1::PadAttributes& op, Values operands) {
  const Pad pad{{op.top(), op.left(), op.bottom(), op.right()},
                DecodeEnum<PadMode>("mode", op.mode()),
                op.value()};
  return AddAndFormat(graph, op, pad, std::move(operands));
}

ValueId AddOp(GraphBuilder& graph, const v1::QuantizedConv2dAttributes& op, Values operands) {
  QuantizedConv2d conv{.convolution = DecodeConvolution(graph, op, operands[0]),
                       .x_zero_point = op.x_zero_point(),
                       .requantization = DecodeRequantization(op, graph.type(operands[0]).dtype)};
  if (!op.w_zero_point().empty()) {
    conv.w_zero_point.assign(op.w_zero_point().begin(), op.w_zero_point().end());
  }
  return graph.AddNode(std::move(conv), std::move(operands));
}

ValueId AddOp(GraphBuilder& graph, const v1::UnfoldAttributes& op, Values operands) {
  return graph.AddNode(
      Unfold{DecodeExtent("kernel_size", op.kernel_size(), true), DecodeWindow(op)},
      std::move(operands));
}

ValueId AddTensor(GraphBuilder& builder, Value value) {
  const Shape shape = value.type.shape;
  const bool reorder = value.type.format == Format::kChannelsLast && shape.size() == 3;
  if (reorder) value.type.shape.insert(value.type.shape.begin(), 1);
  const ValueId id = value.constant ? builder.AddValue(value) : builder.AddInput(value.type);
  return reorder ? AddReshape(builder, id, shape) : id;
}

}  // namespace convserve::wire
