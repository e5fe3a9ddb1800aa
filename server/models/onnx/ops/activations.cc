#include <limits>
#include <vector>

#include "kernels/graph/lowering.h"
#include "server/models/onnx/gelu.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

struct Parameter {
  const char* attribute;
  std::string_view ours;
  float fallback;
};

Lowering Apply(ActivationFunction function) {
  return [function](Context& context) {
    return context.builder.AddNode(Activation{function}, {context.Tensor(0)});
  };
}

OpReader Named(std::string_view name, const std::vector<Parameter>& parameters = {}) {
  return {1, [=](Attributes& attributes) {
            std::vector<NamedParameter> given;
            given.reserve(parameters.size());
            for (const auto& [attribute, ours, fallback] : parameters) {
              given.push_back({ours, attributes.Float(attribute, fallback)});
            }
            return Apply(FindActivation(name, given));
          }};
}

Lowering ReadGelu(Attributes& attributes) {
  return Apply({attributes.Choose<ActivationKind>(
      "approximate", {{"none", ActivationKind::kGelu}, {"tanh", ActivationKind::kGeluTanh}})});
}

Symbol Clip(Context& context) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto bound = [&](size_t input, float fallback) {
    return context.Has(input) ? static_cast<float>(context.Scalar(input)) : fallback;
  };
  const std::vector<NamedParameter> bounds = {{"min_val", bound(1, -kInfinity)},
                                              {"max_val", bound(2, kInfinity)}};
  return Apply(FindActivation("hardtanh", bounds))(context);
}

Lowering ReadSoftmax(Attributes& attributes) {
  // Before opset 13 it ran over the axis and all that follow it.
  const bool flattens = attributes.opset < 13;
  return [flattens, given = attributes.Integer("axis", flattens ? 1 : -1)](Context& context) {
    const Shape shape = context.ShapeOf(0);
    const int64_t axis = FromTheStart(given, shape.size());
    if (!flattens || axis + 1 == std::ssize(shape)) {
      return AddSoftmax(context.builder, context.Tensor(0), axis);
    }
    Shape flat(shape.begin(), shape.begin() + axis);
    flat.push_back(Product(shape, axis, shape.size()));
    const ValueId lines = AddReshape(context.builder, context.Tensor(0), flat);
    return AddReshape(context.builder, AddSoftmax(context.builder, lines, axis), shape);
  };
}

}  // namespace

OpTable ActivationOps() {
  return {
      {"Abs", Named("abs")},
      {"Celu", Named("celu", {{"alpha", "alpha", 1}})},
      {"Clip", Plain(3, Clip)},
      {"Elu", Named("elu", {{"alpha", "alpha", 1}})},
      {"Erf", Plain(1, BeginGelu)},
      {"Exp", Named("exp")},
      {"Gelu", {1, ReadGelu}},
      {"HardSigmoid", Named("hardsigmoid", {{"alpha", "alpha", 0.2F}, {"beta", "beta", 0.5F}})},
      {"HardSwish", Named("hardswish")},
      {"LeakyRelu", Named("leaky_relu", {{"alpha", "negative_slope", 0.01F}})},
      {"Mish", Named("mish")},
      {"Relu", Named("relu")},
      {"Round", Named("round")},
      {"Selu", Named("selu", {{"alpha", "alpha", 1.67326319F}, {"gamma", "gamma", 1.05070102F}})},
      {"Sigmoid", Named("sigmoid")},
      {"Softmax", {1, ReadSoftmax}},
      {"Softplus", Named("softplus")},
      {"Softsign", Named("softsign")},
      {"Sqrt", Named("sqrt")},
      {"Swish", Named("swish", {{"alpha", "beta", 1}})},
      {"Tanh", Named("tanh")},
  };
}

}  // namespace convserve::onnx
