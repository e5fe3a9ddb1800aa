#include <cmath>
#include <limits>
#include <vector>

#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

struct Parameter {
  const char* attribute;
  std::string_view ours;
  float fallback;
};

Lowering Activating(ActivationFunction function) {
  return [function](Context& context) {
    return context.builder.AddNode(Activation{function}, {context[0]});
  };
}

OpReader Named(std::string_view name, const std::vector<Parameter>& parameters = {}) {
  return {1, [=](Attributes& attributes) {
            std::vector<NamedParameter> given;
            given.reserve(parameters.size());
            for (const auto& [attribute, ours, fallback] : parameters) {
              given.push_back({ours, attributes.Float(attribute, fallback)});
            }
            return Activating(FindActivation(name, given));
          }};
}

Lowering ReadGelu(Attributes& attributes) {
  return Activating({attributes.Choose<ActivationKind>(
      "approximate", {{"none", ActivationKind::kGelu}, {"tanh", ActivationKind::kGeluTanh}})});
}

// An activation of input 0, times input 1.
OpReader Gated(const OpReader& gate) {
  return {2, [gate](Attributes& attributes) -> Lowering {
            return [activate = gate.read(attributes)](Context& context) {
              return Applied(context.builder, kMultiply, {activate(context).values[0], context[1]});
            };
          }};
}

// The bounds were attributes before opset 11.
Lowering ReadClip(Attributes& attributes) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return [low = attributes.Float("min", -kInfinity),
          high = attributes.Float("max", kInfinity)](Context& context) -> Outputs {
    const auto fixed = [&](size_t input) { return !context.Has(input) || context.IsKnown(input); };
    if (IsFloat(context.DTypeOf(0)) && fixed(1) && fixed(2)) {
      const std::vector<NamedParameter> bounds = {
          {"min_val", context.Has(1) ? static_cast<float>(context.Scalar(1)) : low},
          {"max_val", context.Has(2) ? static_cast<float>(context.Scalar(2)) : high}};
      return Activating(FindActivation("hardtanh", bounds))(context);
    }
    if (std::isfinite(low) || std::isfinite(high))
      CheckFloat("input", context.builder.type(context[0]));
    ValueId x = context[0];
    if (context.Has(1)) x = Applied(context.builder, kMax, {x, context[1]});
    return context.Has(2) ? Applied(context.builder, kMin, {x, context[2]}) : x;
  };
}

Outputs Relu(Context& context) {
  if (IsFloat(context.DTypeOf(0))) return Activating({ActivationKind::kRelu})(context);
  return Applied(context.builder, kMax, {context[0], AddScalar(context.builder, context[0], 0)});
}

Outputs PRelu(Context& context) {
  return context.builder.AddNode(Binary{BinaryKind::kPrelu}, {context[0], context[1]});
}

Lowering ReadThresholdedRelu(Attributes& attributes) {
  return [alpha = attributes.Float("alpha", 1)](Context& context) {
    GraphBuilder& builder = context.builder;
    const ValueId x = context[0];
    const ValueId passes = Applied(builder, kLess, {AddScalar(builder, x, alpha), x});
    return Applied(builder, kSelect, {passes, x, AddScalar(builder, x, 0)});
  };
}

Lowering ReadShrink(Attributes& attributes) {
  return [bias = attributes.Float("bias", 0),
          bound = attributes.Float("lambd", 0.5F)](Context& context) {
    GraphBuilder& builder = context.builder;
    const ValueId x = Cast(builder, context[0], DType::kFloat32);
    const auto number = [&](double value) { return AddScalar(builder, x, value); };
    const ValueId upper = Applied(builder, kSelect,
                                  {Applied(builder, kLess, {number(bound), x}),
                                   Applied(builder, kSubtract, {x, number(bias)}), number(0)});
    const ValueId y = Applied(builder, kSelect,
                              {Applied(builder, kLess, {x, number(-bound)}),
                               Applied(builder, kAdd, {x, number(bias)}), upper});
    return Cast(builder, y, context.DTypeOf(0));
  };
}

ValueId Softmaxed(GraphBuilder& builder, ValueId x, int64_t axis) {
  return builder.AddNode(Softmax{axis}, {x});
}

ValueId LogSoftmaxed(GraphBuilder& builder, ValueId input, int64_t axis) {
  const ValueId x = Widened(builder, input);
  const ValueId shifted =
      Applied(builder, kSubtract, {x, Reduced(builder, ReduceKind::kMax, x, {axis})});
  const ValueId powers = builder.AddNode(Activation{{ActivationKind::kExp}}, {shifted});
  // In float32, a sum that is barely above 1 would lose its logarithm.
  const ValueId sum =
      Reduced(builder, ReduceKind::kSum, Cast(builder, powers, DType::kFloat64), {axis});
  const ValueId total = builder.AddNode(Elementwise{kLog}, {sum});
  return Cast(builder, Applied(builder, kSubtract, {shifted, total}), builder.type(input).dtype);
}

ValueId Hardmaxed(GraphBuilder& builder, ValueId x, int64_t axis) {
  const TensorType type = builder.type(x);
  Shape line(type.shape.size() - axis, 1);
  line[0] = type.shape[axis];
  const ValueId places = Reshaped(builder, AddIota(builder, line[0]), line);
  const ValueId found = builder.AddNode(Reduce{ReduceKind::kArgMax, axis}, {x});
  return Cast(builder, Applied(builder, kEqual, {found, places}), type.dtype);
}

// Before opset 13 these ran over the axis and all that follow it.
OpReader AlongAnAxis(ValueId (*add)(GraphBuilder&, ValueId, int64_t)) {
  return {1, [add](Attributes& attributes) -> Lowering {
            const bool flattens = attributes.opset < 13;
            return [=, given = attributes.Integer("axis", flattens ? 1 : -1)](Context& context) {
              GraphBuilder& builder = context.builder;
              const Shape shape = context.ShapeOf(0);
              const int64_t axis = FromTheStart(given, shape.size());
              Shape flat(shape.begin(), shape.begin() + axis);
              flat.push_back(Product(shape, axis));
              return Reshaped(
                  builder,
                  add(builder, Reshaped(builder, context[0], flattens ? flat : shape), axis),
                  shape);
            };
          }};
}

}  // namespace

ActivationFunction TakeFusedActivation(Attributes& attributes) {
  using enum ActivationKind;
  const auto [kind, count] = attributes.Choose<std::pair<ActivationKind, size_t>>(
      "activation", {{"", {kIdentity, 0}},
                     {"Relu", {kRelu, 0}},
                     {"Tanh", {kTanh, 0}},
                     {"Sigmoid", {kSigmoid, 0}},
                     {"LeakyRelu", {kLeakyRelu, 1}},
                     {"Clip", {kHardtanh, 2}},
                     {"HardSigmoid", {kHardsigmoid, 2}}});
  auto parameters =
      attributes.Take<std::vector<float>>("activation_params").value_or(std::vector<float>{});
  CheckLength("activation_params", parameters.size(), count);
  parameters.resize(2);
  return {kind, parameters[0], parameters[1]};
}

OpTable ActivationOps() {
  return {
      {"Celu", Named("celu", {{"alpha", "alpha", 1}})},
      {"Clip", {3, ReadClip}},
      {"Elu", Named("elu", {{"alpha", "alpha", 1}})},
      {"Exp", Named("exp")},
      {"GeGLU", Gated({1, ReadGelu})},
      {"Gelu", {1, ReadGelu}},
      {"Hardmax", AlongAnAxis(Hardmaxed)},
      {"HardSigmoid", Named("hardsigmoid", {{"alpha", "alpha", 0.2F}, {"beta", "beta", 0.5F}})},
      {"HardSwish", Named("hardswish")},
      {"LeakyRelu", Named("leaky_relu", {{"alpha", "negative_slope", 0.01F}})},
      {"LogSoftmax", AlongAnAxis(LogSoftmaxed)},
      {"Mish", Named("mish")},
      {"PRelu", Plain(2, PRelu)},
      {"Relu", Plain(1, Relu)},
      {"Round", Named("round")},
      {"Selu", Named("selu", {{"alpha", "alpha", 1.67326319F}, {"gamma", "gamma", 1.05070102F}})},
      {"Sigmoid", Named("sigmoid")},
      {"Shrink", {1, ReadShrink}},
      {"Softmax", AlongAnAxis(Softmaxed)},
      {"Softplus", Named("softplus")},
      {"Softsign", Named("softsign")},
      {"SwiGLU", Gated(Named("swish", {{"alpha", "beta", 1}}))},
      {"Swish", Named("swish", {{"alpha", "beta", 1}})},
      {"Tanh", Named("tanh")},
      {"ThresholdedRelu", {1, ReadThresholdedRelu}},
  };
}

}  // namespace convserve::onnx
