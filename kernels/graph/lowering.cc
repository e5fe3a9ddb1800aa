#include "kernels/graph/lowering.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

int64_t FromTheStart(int64_t axis, const TensorType& type) {
  return axis < 0 && axis + std::ssize(type.shape) >= 0 ? axis + std::ssize(type.shape) : axis;
}

}  // namespace

ValueId Reinterpret(GraphBuilder& builder, ValueId value, const Shape& shape, Format format) {
  Op op = Reshape{shape, format, shape.empty()};
  Shape& tail = std::get<Reshape>(op).tail;
  if (!tail.empty()) tail.erase(tail.begin());
  return builder.AddNode(std::move(op), {value});
}

ValueId InFormat(GraphBuilder& builder, ValueId value, Format format) {
  const TensorType type = builder.type(value);
  return type.format == format ? value : builder.AddNode(Clone{type.dtype, format}, {value});
}

ValueId AddConv2d(GraphBuilder& builder, Conv2d op, PadMode mode, std::vector<ValueId> operands) {
  // Validated first, so that a refusal speaks of the caller's shapes and not of padded ones.
  const std::vector<TensorType> types = builder.types(operands);
  op.convolution.Infer(types);
  const TensorType& input = types[0];
  const TensorType& weight = types[1];

  const Sides border = op.convolution.Slide(input, weight).padding();
  if (mode != PadMode::kConstant && border != Sides{}) {
    operands[0] = builder.AddNode(Pad{border, mode}, {operands[0]});
    op.convolution.window.padding = {};
    op.convolution.window.rule = PaddingRule::kExplicit;
  }
  if (input.dtype == DType::kUInt8) {
    operands[0] = builder.AddNode(Clone{weight.dtype, input.format}, {operands[0]});
  }
  return builder.AddNode(op, std::move(operands));
}

ValueId AddBinary(GraphBuilder& builder, BinaryKind kind, ValueId a, ValueId b) {
  const auto yields = [&](ValueId value) {
    return builder.type(value).dtype == DType::kUInt8 ? 2 : builder.value(value).constant ? 1 : 0;
  };
  ValueId& weaker = yields(a) > yields(b) ? a : b;
  const DType dtype = builder.type(yields(a) > yields(b) ? b : a).dtype;
  if (yields(weaker) > 0 && IsFloat(dtype) && builder.type(weaker).dtype != dtype) {
    weaker = builder.AddNode(Clone{dtype, builder.type(weaker).format}, {weaker});
  }
  const TensorType first = builder.type(a);
  const TensorType second = builder.type(b);
  const bool image = std::max(first.shape.size(), second.shape.size()) == 4;
  const Format format = first.shape.size() == 4 ? first.format : second.format;
  return builder.AddNode(Binary{kind, image ? format : Format::kContiguous}, {a, b});
}

ValueId AddReshape(GraphBuilder& builder, ValueId input, Shape shape) {
  const TensorType type = builder.type(input);
  const Shape asked = shape;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  if (std::ranges::any_of(shape, [](int64_t axis) { return axis < 0; })) {
    Refuse("shape is {}; one axis may be -1, and no other negative", ToString(asked));
  }
  CheckSize("the new", {type.dtype, shape});
  const TensorType known{type.dtype, shape};
  if (open != shape.end() && known.elements() > 0) {
    *open = type.elements() / known.elements();
  } else if (open != shape.end() && known.row_elements() > 0) {
    *open = type.row_elements() / known.row_elements();  // The batch is empty.
  }
  if (TensorType{type.dtype, shape}.elements() != type.elements()) {
    Refuse("shape {} cannot hold the {} elements of {}", ToString(asked), type.elements(),
           ToString(type.shape));
  }
  return Reinterpret(builder, InFormat(builder, input, Format::kContiguous), shape,
                     Format::kContiguous);
}

ValueId AddLinear(GraphBuilder& builder, std::vector<ValueId> operands, bool tf32) {
  CheckOperandCount("linear", builder.types(operands), 2, 3);
  Shape shape = builder.type(operands[0]).shape;
  const Shape weight = builder.type(operands[1]).shape;
  if (weight.size() != 2 || shape.empty() || shape.back() != weight[1] || weight[1] == 0) {
    Refuse("input.shape is {} and weight.shape is {}; expected [..., K] and [M, K]",
           ToString(shape), ToString(weight));
  }
  // The axes between the first and the last become the pixels of a channels-last image.
  const int64_t pixels =
      shape.size() > 1 ? builder.type(operands[0]).row_elements() / weight[1] : 1;
  operands[0] = Reinterpret(builder, InFormat(builder, operands[0], Format::kContiguous),
                            {-1, weight[1], 1, pixels}, Format::kChannelsLast);
  operands[1] = AddReshape(builder, operands[1], {weight[0], weight[1], 1, 1});
  const Conv2d conv{.convolution = {.format = Format::kChannelsLast}, .tf32 = tf32};
  shape.back() = weight[0];
  return Reinterpret(builder, AddConv2d(builder, conv, PadMode::kConstant, std::move(operands)),
                     shape, Format::kContiguous);
}

ValueId AddBatchNorm(GraphBuilder& builder, const std::vector<ValueId>& operands, double epsilon) {
  CheckOperandCount("batch_norm", builder.types(operands), 5, 5);
  if (!std::isfinite(epsilon) || epsilon < 0) Refuse("eps is {}; expected 0 or more", epsilon);
  const Shape input = builder.type(operands[0]).shape;
  if (input.size() < 2) Refuse("input.shape is {}; expected [N, C, ...]", ToString(input));
  std::array<std::vector<double>, 4> parameters;
  for (size_t i = 0; const char* name : {"running_mean", "running_var", "weight", "bias"}) {
    const Value value = builder.value(operands[i + 1]);
    if (!value.constant || value.type.shape != Shape{input[1]}) {
      Refuse("{} is {}; expected a constant of shape [{}]", name, ToString(value.type), input[1]);
    }
    parameters[i++] = ToNumbers(value.view());
  }
  auto& [mean, variance, scale, shift] = parameters;
  for (size_t c = 0; c < mean.size(); ++c) {
    if (!(variance[c] + epsilon > 0)) {
      Refuse("running_var is {} for channel {}; with eps, {}, it must be above 0", variance[c], c,
             epsilon);
    }
    scale[c] /= std::sqrt(variance[c] + epsilon);
    shift[c] -= mean[c] * scale[c];
  }
  const TensorType type{DType::kFloat32, {input[1]}};
  return builder.AddNode(
      Affine{}, {operands[0], builder.AddDerived(type, scale), builder.AddDerived(type, shift)});
}

ValueId AddGlobalPool(GraphBuilder& builder, PoolKind kind, ValueId input) {
  const TensorType type = builder.type(input);
  CheckImage("input", type);
  return builder.AddNode(Pool{kind, {type.height(), type.width()}}, {input});
}

ValueId AddConcat(GraphBuilder& builder, std::vector<ValueId> operands, int64_t axis) {
  const TensorType first = builder.type(operands.at(0));
  for (ValueId& operand : operands) {
    if (builder.type(operand).shape.size() == 4) operand = InFormat(builder, operand, first.format);
  }
  return builder.AddNode(Concat{FromTheStart(axis, first)}, std::move(operands));
}

ValueId AddSoftmax(GraphBuilder& builder, ValueId input, int64_t axis) {
  return builder.AddNode(Softmax{FromTheStart(axis, builder.type(input))}, {input});
}

}  // namespace convserve
