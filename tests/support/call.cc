#include "tests/support/call.h"

#include <fmt/format.h>

#include <utility>

#include "kernels/graph/lowering.h"

namespace convserve::testing {
namespace {

std::string Text(Extent extent) { return fmt::format("({}, {})", extent.height, extent.width); }

std::string Text(const Sides& sides) {
  return fmt::format("({}, {}, {}, {})", sides.top, sides.left, sides.bottom, sides.right);
}

std::string Text(PadMode mode) {
  return std::array{"constant", "reflect", "replicate", "circular"}[static_cast<int>(mode)];
}

std::string Text(const Window& window) {
  std::string padding = Text(window.padding);
  if (window.rule == PaddingRule::kSame) padding = "same";
  if (window.rule == PaddingRule::kSameLower) padding = "same_lower";
  return fmt::format("stride {}, dilation {}, padding {}", Text(window.stride),
                     Text(window.dilation), padding);
}

std::string Text(const Convolution& convolution) {
  return fmt::format("{}, groups {}, to {}", Text(convolution.window), convolution.groups,
                     Name(convolution.format));
}

std::string Text(const Activation& op) {
  const auto& [kind, first, second] = op.function;
  return fmt::format("ActivationKind {} ({}, {})", static_cast<int>(kind), first, second);
}

std::string Text(const ActivationBackward& op) {
  return fmt::format("backward of {}, from_output {}", Text(Activation{op.function}),
                     op.from_output);
}

std::string Text(const Affine& op) { return "Affine, " + Text(Activation{op.activation}); }

std::string Text(const Binary& op) {
  return fmt::format("BinaryKind {} to {}", static_cast<int>(op.kind), Name(op.format));
}

std::string Text(const Clone& op) {
  return fmt::format("Clone to {} {}", Name(op.dtype), Name(op.format));
}

std::string Text(const Concat& op) { return fmt::format("Concat along {}", op.axis); }

std::string Text(const Conv2d& op) {
  return fmt::format("Conv2d {}, {}", Text(op.convolution), Text(Activation{op.activation}));
}

std::string Text(const Elementwise& op) {
  return fmt::format("ElementwiseKind {} to {} {}", static_cast<int>(op.kind), Name(op.dtype),
                     Name(op.format));
}

std::string Text(const Fold& op) {
  return fmt::format("Fold to {}, kernel {}, {}", Text(op.output_size), Text(op.kernel),
                     Text(op.window));
}

std::string Text(const Lookup& op) { return fmt::format("Lookup to {} channels", op.channels); }

std::string Text(const MatMul& op) { return fmt::format("MatMul, transposed {}", op.transposed); }

std::string Text(const Normalize& op) {
  return fmt::format("Normalize along {}, epsilon {}, centred {}", op.axis, op.epsilon, op.centred);
}

std::string Text(const Pad& op) {
  return fmt::format("Pad {}, {}, value {}", Text(op.sides), Text(op.mode), op.value);
}

std::string Text(const Pool& op) {
  return fmt::format("PoolKind {}, kernel {}, {}, ceil_mode {}, count_padding {}",
                     static_cast<int>(op.kind), Text(op.kernel), Text(op.window), op.ceil_mode,
                     op.count_padding);
}

std::string Text(const QuantizedConv2d& op) {
  std::string text =
      fmt::format("QuantizedConv2d {}, zero points {} and [{}]", Text(op.convolution),
                  op.x_zero_point, fmt::join(op.w_zero_point, ", "));
  if (const auto& to = op.requantization) {
    text += fmt::format(", scales {} * [{}] / {}, Rounding {}, to {} with zero point {}",
                        to->x_scale, fmt::join(to->w_scale, ", "), to->y_scale,
                        static_cast<int>(to->rounding), Name(to->y_dtype), to->y_zero_point);
  }
  return text;
}

std::string Text(const Reduce& op) {
  return fmt::format("ReduceKind {} along {}, running {}", static_cast<int>(op.kind), op.axis,
                     op.running);
}

std::string Text(const Reshape& op) {
  return fmt::format("Reshape to rows of {} {}, scalar {}", ToString(op.tail), Name(op.format),
                     op.scalar);
}

std::string Text(const ResidualConv2d& op) { return "Residual" + Text(op.conv); }

std::string Text(const Resize& op) {
  return fmt::format("Resize to {}, Interpolation {}, Coordinates {}, scale ({})", Text(op.size),
                     static_cast<int>(op.interpolation), static_cast<int>(op.coordinates),
                     fmt::join(op.scale, ", "));
}

std::string Text(const Scatter& op) {
  return fmt::format("Scatter along {}, ElementwiseKind {}", op.axis, static_cast<int>(op.merge));
}

std::string Text(const Softmax& op) { return fmt::format("Softmax along {}", op.axis); }

std::string Text(const Strided& op) {
  std::string text = fmt::format("Strided to {}, from {}", Name(op.format), ToString(op.starts));
  for (const auto& [source, size, step] : op.runs) {
    text += fmt::format(", {} of axis {} by {}", size, source, step);
  }
  return text;
}

std::string Text(const Table& op) { return fmt::format("Table to {}", Name(op.format)); }

std::string Text(const Take& op) { return fmt::format("Take along {}", op.axis); }

std::string Text(const TopK& op) {
  return fmt::format("Top {} along {}, largest {}", op.count, op.axis, op.largest);
}

std::string Text(const Unfold& op) {
  return fmt::format("Unfold kernel {}, {}", Text(op.kernel), Text(op.window));
}

}  // namespace

size_t Call::varying_operands() const {
  if (IsAnyOf<Concat, Elementwise, Scatter>(op)) return operands.size();
  if (IsAnyOf<Table>(op)) return operands.size() - 1;
  return IsAnyOf<ActivationBackward, Binary, MatMul, ResidualConv2d, Take>(op) ? 2 : 1;
}

std::vector<Op> OneOfEachOp() {
  return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::vector{Op(std::in_place_index<kIndex>)...};
  }
  (std::make_index_sequence<std::variant_size_v<Op>>());
}

ValueId AddLowered(GraphBuilder& builder, const Op& op, PadMode mode,
                   const std::vector<ValueId>& operands) {
  const auto* conv2d = std::get_if<Conv2d>(&op);
  return conv2d != nullptr ? AddConv2d(builder, *conv2d, mode, operands)
                           : builder.AddNode(op, operands);
}

ValueId AddConstant(GraphBuilder& builder, const Array& array) {
  return builder.AddConstant(MakeConstant(array.type, ToBytes(array)));
}

std::shared_ptr<const Graph> BuildGraph(const Call& call) {
  GraphBuilder builder;
  std::vector<ValueId> operands;
  operands.reserve(call.operands.size());
  for (const Array& operand : call.operands) {
    operands.push_back(operands.size() < call.varying_operands() ? builder.AddInput(operand.type)
                                                                 : AddConstant(builder, operand));
  }
  const ValueId output = AddLowered(builder, call.op, call.mode, operands);
  return std::move(builder).Build({output});
}

std::string Describe(const Call& call) {
  std::string text = std::visit([](const auto& op) { return Text(op); }, call.op);
  if (call.mode != PadMode::kConstant) text += ", border " + Text(call.mode);
  for (const Array& operand : call.operands) text += "; " + Describe(operand.type);
  return text;
}

}  // namespace convserve::testing
