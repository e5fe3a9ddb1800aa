// Convolutions and pooling, with one spatial axis or two.

#include "kernels/tensor/number.h"
#include "server/models/onnx/ops.h"
#include "server/models/onnx/windows.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

Lowering ReadConv(Attributes& attributes) {
  return [convolve = ReadConvolution(attributes)](Context& context) {
    return convolve(context, context[0], context[1], context.Optional(2));
  };
}

// Input 3 is added before the activation.
Lowering ReadFusedConv(Attributes& attributes) {
  return [convolve = ReadConvolution(attributes),
          function = TakeFusedActivation(attributes)](Context& context) {
    ValueId y = convolve(context, context[0], context[1], context.Optional(2));
    if (context.Has(3)) y = Applied(context.builder, kAdd, {y, context[3]});
    return context.builder.AddNode(Activation{function}, {y});
  };
}

// One axis of a transposed convolution.
struct Spread {
  int64_t full;    // the pixels that the kernel reaches
  int64_t before;  // and how many are cut from each end, which may be fewer than none
  int64_t after;
};

Spread Trimmed(Spread spread, int64_t extra, std::optional<int64_t> size, PaddingRule rule) {
  if (size) {
    const int64_t total = spread.full + extra - *size;
    const int64_t half = std::max<int64_t>(total, 0) / 2;
    spread.before = rule == PaddingRule::kSame || total < 0 ? half : total - half;
    spread.after = total - spread.before;
  }
  spread.after -= extra;
  return spread;
}

// A 1 x 1 convolution gives each pixel's patch of the output, and Fold adds the patches up. The
// patches are float32, so that the result is rounded once.
ValueId AddPatches(GraphBuilder& builder, ValueId image, ValueId weight, int64_t groups) {
  const Shape input = builder.type(image).shape;
  const Shape shape = builder.type(weight).shape;
  if (groups < 1 || shape[0] != input[1] || shape[0] % groups != 0) {
    Refuse("input {} does not fit weight {} with group {}", ToString(input), ToString(shape),
           groups);
  }
  const int64_t channels = shape[0] / groups;
  const int64_t taps = Product(shape, 1);
  const ValueId grouped = Reshaped(builder, Widened(builder, weight), {groups, channels, taps});
  const ValueId filters =
      Reshaped(builder, Transposed(builder, grouped, {0, 2, 1}), {groups * taps, channels, 1, 1});
  const ValueId patches =
      builder.AddNode(Conv2d{{.groups = groups}}, {Widened(builder, image), filters});
  return Reshaped(builder, patches, {input[0], groups * taps, input[2] * input[3]});
}

Lowering ReadConvTranspose(Attributes& attributes) {
  Sliding sliding(attributes);
  const std::optional<Extent> size = sliding.TakeExtent(attributes, "output_shape");
  const Shape extra = sliding.TakeList(attributes, "output_padding", 1, 0).value_or(Shape(2));
  CheckSides("output_padding", {0, 0, extra[0], extra[1]}, 0);
  return [=, window = sliding.window, groups = attributes.Integer("group", 1)](Context& context) {
    GraphBuilder& builder = context.builder;
    const ValueId input = sliding.AsImage(context, context[0]);
    const ValueId weight = sliding.AsFilters(context, context[1]);
    const Extent kernel{builder.type(weight).height(), builder.type(weight).width()};
    const Extent image{builder.type(input).height(), builder.type(input).width()};
    CheckExtent("the kernel", kernel);
    const auto spread = [&](int64_t Extent::*axis, int64_t before, int64_t after, int64_t more) {
      const int64_t strided = CheckedProduct("the output", image.*axis, window.stride.*axis);
      const int64_t span = (kernel.*axis - 1) * window.dilation.*axis + 1;
      std::optional<int64_t> wanted;
      if (window.rule != PaddingRule::kExplicit) wanted = strided;
      if (size) wanted = (*size).*axis;
      return Trimmed({strided - window.stride.*axis + span, before, after}, more, wanted,
                     window.rule);
    };
    const Spread y = spread(&Extent::height, window.padding.top, window.padding.bottom, extra[0]);
    const Spread x = spread(&Extent::width, window.padding.left, window.padding.right, extra[1]);
    const Sides cut{y.before, x.before, std::max<int64_t>(y.after, 0),
                    std::max<int64_t>(x.after, 0)};
    const Fold fold{{y.full - cut.top - cut.bottom, x.full - cut.left - cut.right},
                    kernel,
                    {window.stride, window.dilation, cut}};
    ValueId result = builder.AddNode(fold, {AddPatches(builder, input, weight, groups)});
    result = Padded(builder, result, Shape(4), {0, 0, cut.bottom - y.after, cut.right - x.after},
                    AddScalar(builder, result, 0));
    if (context.Has(2)) {
      const Shape each = {builder.type(result).channels(), 1, 1};
      result =
          Applied(builder, kAdd, {result, Reshaped(builder, Widened(builder, context[2]), each)});
    }
    return Like(builder, Cast(builder, result, context.DTypeOf(0)), context[0]);
  };
}

Lowering ReadCol2Im(Attributes& attributes) {
  return [sliding = Sliding(attributes)](Context& context) {
    const Shape image = context.Integers(1);
    const Shape block = context.Integers(2);
    CheckLength("image_shape", image.size(), 2);
    CheckLength("block_shape", block.size(), 2);
    return context.builder.AddNode(Fold{{image[0], image[1]}, {block[0], block[1]}, sliding.window},
                                   {context[0]});
  };
}

OpReader Pooling(PoolKind kind) {
  return {1, [kind](Attributes& attributes) -> Lowering {
            return [pool = ReadPool(attributes, kind)](Context& context) {
              return pool(context, context[0]);
            };
          }};
}

// The p-th root of what `sum` makes of the p-th powers.
Lowering LpNorm(int64_t p, const std::function<ValueId(Context&, ValueId)>& sum) {
  return [=](Context& context) {
    GraphBuilder& builder = context.builder;
    const ValueId x = Applied(builder, kAbs, {Widened(builder, context[0])});
    const ValueId total = sum(context, Applied(builder, kPower, {x, AddScalar(builder, x, p)}));
    return Cast(builder, Applied(builder, kPower, {total, AddScalar(builder, x, 1.0 / p)}),
                context.DTypeOf(0));
  };
}

Lowering ReadLpPool(Attributes& attributes) {
  const Sliding sliding(attributes);
  if (!sliding.kernel) Refuse("attribute kernel_shape is missing");
  // A mean times the taps that it counted is their sum.
  return LpNorm(attributes.Integer("p", 2), [=, ceil_mode = attributes.Integer("ceil_mode", 0) !=
                                                            0](Context& context, ValueId x) {
    GraphBuilder& builder = context.builder;
    const Pool op{PoolKind::kAverage, *sliding.kernel, sliding.window, ceil_mode};
    const ValueId image = sliding.AsImage(context, x);
    const auto [height, width] = op.Slide(builder.type(image));
    ValueId sum = builder.AddNode(op, {image});
    for (const auto& [axis, shape] :
         {std::pair{height, Shape{height.positions, 1}}, {width, Shape{width.positions}}}) {
      std::vector<double> taps = ToNumbers(builder.value(AddIota(builder, axis.positions)).view());
      for (double& at : taps) at = axis.TapsBelow(at, axis.image) - axis.TapsBelow(at, 0);
      sum = Applied(builder, kMultiply, {sum, AddNumbers(builder, {DType::kFloat32, shape}, taps)});
    }
    return Like(builder, sum, x);
  });
}

Lowering ReadGlobalLpPool(Attributes& attributes) {
  return LpNorm(attributes.Integer("p", 2), [](Context& context, ValueId x) {
    return Reduced(context.builder, ReduceKind::kSum, x, AxesFrom(2, context.ShapeOf(0).size()));
  });
}

}  // namespace

OpTable LayerOps() {
  return {
      {"AveragePool", Pooling(PoolKind::kAverage)},
      {"Col2Im", {3, ReadCol2Im}},
      {"com.microsoft.FusedConv", {4, ReadFusedConv}},
      {"Conv", {3, ReadConv}},
      {"ConvTranspose", {3, ReadConvTranspose}},
      {"GlobalLpPool", {1, ReadGlobalLpPool}},
      {"LpPool", {1, ReadLpPool}},
      {"MaxPool", Pooling(PoolKind::kMax)},
  };
}

}  // namespace convserve::onnx
