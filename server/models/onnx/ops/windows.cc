// Convolutions and pooling, in two spatial dimensions.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/graph/lowering.h"
#include "server/models/onnx/axes.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

std::optional<Shape> TakeList(Attributes& attributes, const std::string& name, size_t length) {
  std::optional<Shape> list = attributes.Take<Shape>(name);
  if (list && list->size() != length) {
    Refuse("{} has {} numbers, not {}: we have only two spatial dimensions", name, list->size(),
           length);
  }
  return list;
}

std::optional<Extent> TakeExtent(Attributes& attributes, const std::string& name) {
  const std::optional<Shape> list = TakeList(attributes, name, 2);
  if (!list) return {};
  const Extent extent{(*list)[0], (*list)[1]};
  CheckExtent(name, extent);
  return extent;
}

Window TakeWindow(Attributes& attributes) {
  Window window{TakeExtent(attributes, "strides").value_or(Extent{}),
                TakeExtent(attributes, "dilations").value_or(Extent{})};
  const Shape pads = TakeList(attributes, "pads", 4).value_or(Shape(4));
  window.padding = {pads[0], pads[1], pads[2], pads[3]};
  const auto rule = attributes.Choose<std::optional<PaddingRule>>(
      "auto_pad", {{"NOTSET", std::nullopt},
                   {"VALID", PaddingRule::kExplicit},
                   {"SAME_UPPER", PaddingRule::kSame},
                   {"SAME_LOWER", PaddingRule::kSameLower}});
  if (rule && window.padding != Sides{}) Refuse("it has both auto_pad and pads");
  window.rule = rule.value_or(PaddingRule::kExplicit);
  window.Check({});
  return window;
}

// Refuses what is no image, and a kernel_shape that is not the weight's.
Extent KernelOf(const Context& context, const std::optional<Extent>& given) {
  const Shape input = context.ShapeOf(0);
  const Shape weight = context.ShapeOf(1);
  if (input.size() != 4 || weight.size() != 4) {
    Refuse("the input is {} and the weight {}: we have only two spatial dimensions",
           ToString(input), ToString(weight));
  }
  if (given && (given->height != weight[2] || given->width != weight[3])) {
    Refuse("kernel_shape is ({}, {}), but the weight is {}", given->height, given->width,
           ToString(weight));
  }
  if (!context.IsKnown(1)) Refuse("the weight must be a constant");
  return {weight[2], weight[3]};
}

Lowering ReadConv(Attributes& attributes) {
  const std::optional<Extent> kernel = TakeExtent(attributes, "kernel_shape");
  const Conv2d op{{TakeWindow(attributes), attributes.Integer("group", 1)}};
  return [=](Context& context) {
    KernelOf(context, kernel);
    std::vector<ValueId> operands = {context.Tensor(0), context.Tensor(1)};
    if (context.Has(2)) operands.push_back(context.Tensor(2));
    return context.builder.AddNode(op, std::move(operands));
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

// A 1 x 1 convolution gives each pixel's patch of the output, and Fold adds the patches up.
ValueId AddPatches(Context& context, int64_t groups) {
  GraphBuilder& builder = context.builder;
  const Shape input = context.ShapeOf(0);
  const Shape weight = context.ShapeOf(1);
  if (groups < 1 || weight[0] != input[1] || weight[0] % groups != 0) {
    Refuse("input {} does not fit weight {} with group {}", ToString(input), ToString(weight),
           groups);
  }
  const int64_t channels = weight[0] / groups;
  const ValueId grouped = AddReshape(builder, context.Tensor(1), {groups, channels, -1});
  const ValueId filters =
      AddReshape(builder, Transposed(context, grouped, {0, 2, 1}), {-1, channels, 1, 1});
  const ValueId patches = builder.AddNode(Conv2d{{.groups = groups}}, {context.Tensor(0), filters});
  return AddReshape(builder, patches, {input[0], -1, input[2] * input[3]});
}

Lowering ReadConvTranspose(Attributes& attributes) {
  const std::optional<Extent> given_kernel = TakeExtent(attributes, "kernel_shape");
  const std::optional<Extent> size = TakeExtent(attributes, "output_shape");
  const Shape extra = TakeList(attributes, "output_padding", 2).value_or(Shape(2));
  CheckSides("output_padding", {0, 0, extra[0], extra[1]}, 0);
  const Window window = TakeWindow(attributes);
  return [=, groups = attributes.Integer("group", 1)](Context& context) {
    const Extent kernel = KernelOf(context, given_kernel);
    const Extent image{context.ShapeOf(0)[2], context.ShapeOf(0)[3]};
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
    GraphBuilder& builder = context.builder;
    const ValueId result = Padded(context, builder.AddNode(fold, {AddPatches(context, groups)}),
                                  Shape(4), {0, 0, cut.bottom - y.after, cut.right - x.after});
    if (!context.Has(2)) return result;
    const Shape bias = {builder.type(result).channels(), 1, 1};
    return AddBinary(builder, BinaryKind::kAdd, result,
                     AddReshape(builder, context.Tensor(2), bias));
  };
}

OpReader Pooling(PoolKind kind) {
  return {1, [kind](Attributes& attributes) -> Lowering {
            const std::optional<Extent> kernel = TakeExtent(attributes, "kernel_shape");
            if (!kernel) Refuse("attribute kernel_shape is missing");
            Pool op{kind, *kernel, TakeWindow(attributes), attributes.Integer("ceil_mode", 0) != 0};
            if (kind == PoolKind::kMax) {
              attributes.Discard({"storage_order"});  // of the indices, which nothing may read
            } else {
              op.count_padding = attributes.Integer("count_include_pad", 0) != 0;
            }
            return
                [op](Context& context) { return context.builder.AddNode(op, {context.Tensor(0)}); };
          }};
}

}  // namespace

OpTable WindowOps() {
  return {
      {"AveragePool", Pooling(PoolKind::kAverage)},
      {"Conv", {3, ReadConv}},
      {"ConvTranspose", {3, ReadConvTranspose}},
      {"MaxPool", Pooling(PoolKind::kMax)},
  };
}

}  // namespace convserve::onnx
