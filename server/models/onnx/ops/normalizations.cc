#include <optional>
#include <utility>

#include "kernels/graph/lowering.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

Lowering ReadBatchNorm(Attributes& attributes) {
  attributes.RequireZero("training_mode");
  attributes.Discard({"momentum"});
  if (attributes.Integer("spatial", 1) != 1) Refuse("spatial is 0; only 1 is supported");
  if (attributes.outputs > 1) Refuse("it gives statistics, so it is in training mode");
  return [epsilon = attributes.Float("epsilon", 1e-5F)](Context& context) {
    return AddBatchNorm(context.builder,
                        {context[0], context[3], context[4], context[1], context[2]}, epsilon);
  };
}

// x times input 1, plus input 2 if there is one. `shape` is the one that they take, if not their
// own.
ValueId Scaled(Context& context, ValueId x, const std::optional<Shape>& shape = {}) {
  GraphBuilder& builder = context.builder;
  for (const size_t input : {1, 2}) {
    if (!context.Has(input)) continue;
    const ValueId parameter =
        Reshaped(builder, Widened(builder, context[input]), shape.value_or(context.ShapeOf(input)));
    x = Applied(builder, input == 1 ? kMultiply : kAdd, {x, parameter});
  }
  return x;
}

struct Moments {
  ValueId mean;
  ValueId offsets;  // from the mean
  ValueId variance;
};

Moments MomentsOf(GraphBuilder& builder, ValueId x, const Shape& axes) {
  const ValueId mean = Reduced(builder, ReduceKind::kMean, x, axes);
  const ValueId offsets = Applied(builder, kSubtract, {x, mean});
  return {
      mean, offsets,
      Reduced(builder, ReduceKind::kMean, Applied(builder, kMultiply, {offsets, offsets}), axes)};
}

// The mean of each line, and one over its deviation.
std::vector<ValueId> Statistics(GraphBuilder& builder, ValueId x, const Shape& axes,
                                float epsilon) {
  const auto [mean, offsets, variance] = MomentsOf(builder, x, axes);
  const ValueId deviation =
      Applied(builder, kSqrt, {Applied(builder, kAdd, {variance, AddScalar(builder, x, epsilon)})});
  return {mean, Applied(builder, kDivide, {AddScalar(builder, x, 1), deviation})};
}

OpReader LayerNorm(bool centred) {
  return {3, [centred](Attributes& attributes) -> Lowering {
            attributes.Discard({"stash_type"});
            return [centred, given = attributes.Integer("axis", -1),
                    epsilon = attributes.Float("epsilon", 1e-5F),
                    statistics = attributes.outputs > 1](Context& context) {
              GraphBuilder& builder = context.builder;
              const Shape shape = context.ShapeOf(0);
              const int64_t axis = FromTheStart(given, shape.size());
              const Shape line(shape.begin() + axis, shape.end());
              Shape flat(shape.begin(), shape.begin() + axis);
              flat.push_back(Product(line));
              const auto packs = [&](size_t input) {
                return !context.Has(input) ||
                       (context.IsKnown(input) && context.ShapeOf(input) == line);
              };
              const bool fused = packs(1) && packs(2);
              std::vector operands = {
                  Reshaped(builder, fused ? context[0] : Widened(builder, context[0]), flat)};
              for (size_t input = 1; fused && input <= 2; ++input) {
                operands.push_back(
                    context.Has(input)
                        ? Reshaped(builder, Widened(builder, context[input]), {flat.back()})
                        : AddFilled(builder, {DType::kFloat32, {flat.back()}}, input == 1 ? 1 : 0));
              }
              const ValueId y = Reshaped(
                  builder, builder.AddNode(Normalize{axis, epsilon, centred}, operands), shape);
              std::vector<ValueId> outputs;
              if (statistics)
                outputs = Statistics(builder, Widened(builder, context[0]),
                                     AxesFrom(axis, shape.size()), epsilon);
              outputs.insert(outputs.begin(),
                             fused ? y : Cast(builder, Scaled(context, y), context.DTypeOf(0)));
              return outputs;
            };
          }};
}

// With no `groups`, each channel is one.
Lowering InGroups(std::optional<int64_t> groups, float epsilon) {
  return [=](Context& context) {
    GraphBuilder& builder = context.builder;
    const Shape shape = context.ShapeOf(0);
    if (shape.size() < 2 || groups.value_or(1) < 1 || shape[1] % groups.value_or(1) != 0 ||
        Product(shape) == 0) {
      Refuse("{} does not hold {} groups of channels", ToString(shape), groups.value_or(1));
    }
    const int64_t count = groups.value_or(shape[1]);
    const ValueId lines = Reshaped(builder, Widened(builder, context[0]),
                                   {shape[0], count, Product(shape, 1) / count});
    ValueId y = builder.AddNode(Normalize{2, epsilon}, {lines});
    // Opset 18 has a parameter for each group, and later ones for each channel.
    const int64_t parameters = Product(context.ShapeOf(1));
    if (parameters != count) y = Reshaped(builder, y, {shape[0], shape[1], Product(shape, 2)});
    y = context.IsKnown(1) && context.IsKnown(2)
            ? builder.AddNode(Affine{},
                              {y, Widened(builder, context[1]), Widened(builder, context[2])})
            : Scaled(context, y, Shape{parameters, 1});
    return Cast(builder, Reshaped(builder, y, shape), context.DTypeOf(0));
  };
}

Lowering ReadInstanceNorm(Attributes& attributes) {
  return InGroups({}, attributes.Float("epsilon", 1e-5F));
}

Lowering ReadGroupNorm(Attributes& attributes) {
  attributes.Discard({"stash_type"});
  return InGroups(attributes.Require<int64_t>("num_groups"), attributes.Float("epsilon", 1e-5F));
}

// A line of zeros stays zeros.
Lowering ReadLpNorm(Attributes& attributes) {
  const int64_t p = attributes.Integer("p", 2);
  if (p != 1 && p != 2) Refuse("p is {}; expected 1 or 2", p);
  return [p, given = attributes.Integer("axis", -1)](Context& context) {
    GraphBuilder& builder = context.builder;
    const ValueId x = Widened(builder, context[0]);
    ValueId norm = p == 1 ? Applied(builder, kAbs, {x}) : Applied(builder, kMultiply, {x, x});
    norm =
        Reduced(builder, ReduceKind::kSum, norm, {FromTheStart(given, context.ShapeOf(0).size())});
    if (p == 2) norm = Applied(builder, kSqrt, {norm});
    norm = Applied(builder, kSelect,
                   {Applied(builder, kEqual, {norm, AddScalar(builder, x, 0)}),
                    AddScalar(builder, x, 1), norm});
    return Cast(builder, Applied(builder, kDivide, {x, norm}), context.DTypeOf(0));
  };
}

Lowering ReadMeanVarianceNorm(Attributes& attributes) {
  return [axes = attributes.Take<Shape>("axes").value_or(Shape{0, 2, 3}),
          epsilon = attributes.Float("epsilon", 1e-9F)](Context& context) {
    GraphBuilder& builder = context.builder;
    const ValueId x = Widened(builder, context[0]);
    const size_t rank = context.ShapeOf(0).size();
    const auto [mean, offsets, variance] =
        MomentsOf(builder, x, axes.empty() ? AllAxes(rank) : FromTheStart(axes, rank));
    const ValueId divisor = Applied(
        builder, kAdd, {Applied(builder, kSqrt, {variance}), AddScalar(builder, x, epsilon)});
    return Cast(builder, Applied(builder, kDivide, {offsets, divisor}), context.DTypeOf(0));
  };
}

// The channels become the height of an image, down which a mean slides.
Lowering ReadLrn(Attributes& attributes) {
  const int64_t size = attributes.Require<int64_t>("size");
  return [size, alpha = attributes.Float("alpha", 1e-4F), beta = attributes.Float("beta", 0.75F),
          bias = attributes.Float("bias", 1)](Context& context) {
    GraphBuilder& builder = context.builder;
    const Shape shape = context.ShapeOf(0);
    CheckAxis(1, builder.type(context[0]));
    CheckExtent("size", {size, 1});
    const ValueId x = Widened(builder, context[0]);
    const ValueId squares = Reshaped(builder, Applied(builder, kMultiply, {x, x}),
                                     {shape[0], 1, shape[1], Product(shape, 2)});
    const Pool mean{
        PoolKind::kAverage, {size, 1}, {.padding = {(size - 1) / 2, 0, size / 2, 0}}, false, true};
    ValueId divisor = Reshaped(builder, builder.AddNode(mean, {squares}), shape);
    for (const auto& [kind, number] : {std::pair{kMultiply, alpha}, {kAdd, bias}, {kPower, beta}}) {
      divisor = Applied(builder, kind, {divisor, AddScalar(builder, x, number)});
    }
    return Cast(builder, Applied(builder, kDivide, {x, divisor}), context.DTypeOf(0));
  };
}

}  // namespace

OpTable NormalizationOps() {
  return {
      {"BatchNormalization", {5, ReadBatchNorm}},
      {"GroupNormalization", {3, ReadGroupNorm}},
      {"InstanceNormalization", {3, ReadInstanceNorm}},
      {"LayerNormalization", LayerNorm(true)},
      {"LpNormalization", {1, ReadLpNorm}},
      {"LRN", {1, ReadLrn}},
      {"MeanVarianceNormalization", {1, ReadMeanVarianceNorm}},
      {"RMSNormalization", LayerNorm(false)},
  };
}

}  // namespace convserve::onnx
