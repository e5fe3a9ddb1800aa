#include "server/models/onnx/windows.h"

#include "server/models/onnx/quantized.h"

namespace convserve::onnx {

Sliding::Sliding(Attributes& attributes) {
  kernel = TakeExtent(attributes, "kernel_shape");
  window = {TakeExtent(attributes, "strides").value_or(Extent{}),
            TakeExtent(attributes, "dilations").value_or(Extent{})};
  const Shape pads = TakeList(attributes, "pads", 2, 0).value_or(Shape(4));
  window.padding = {pads[0], pads[1], pads[2], pads[3]};
  const auto rule = attributes.Choose<std::optional<PaddingRule>>(
      "auto_pad", {{"NOTSET", std::nullopt},
                   {"VALID", PaddingRule::kExplicit},
                   {"SAME_UPPER", PaddingRule::kSame},
                   {"SAME_LOWER", PaddingRule::kSameLower}});
  if (rule && window.padding != Sides{}) Refuse("it has both auto_pad and pads");
  window.rule = rule.value_or(PaddingRule::kExplicit);
  window.Check({});
}

std::optional<Shape> Sliding::TakeList(Attributes& attributes, const std::string& name,
                                       size_t lists, int64_t for_height) {
  std::optional<Shape> list = attributes.Take<Shape>(name);
  if (!list) return {};
  if (list->size() != lists && list->size() != 2 * lists) {
    Refuse("{} has {} numbers: we have one or two spatial axes", name, list->size());
  }
  if (axes == 0) axes = list->size() / lists;
  CheckLength(name, list->size(), axes * lists);
  for (size_t i = 0; axes == 1 && i < lists; ++i) list->insert(list->begin() + 2 * i, for_height);
  return list;
}

std::optional<Extent> Sliding::TakeExtent(Attributes& attributes, const std::string& name) {
  const std::optional<Shape> list = TakeList(attributes, name, 1, 1);
  if (!list) return {};
  const Extent extent{(*list)[0], (*list)[1]};
  CheckExtent(name, extent);
  return extent;
}

ValueId Sliding::AsImage(Context& context, ValueId x) const {
  Shape shape = context.builder.type(x).shape;
  if (shape.size() != 3 && shape.size() != 4)
    Refuse("an input is {}: we have one or two spatial axes", ToString(shape));
  if (axes != 0 && shape.size() != axes + 2)
    Refuse("an input is {}, but the attributes have {} spatial axes", ToString(shape), axes);
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return ReshapedLevels(context, x, shape);
}

ValueId Sliding::AsFilters(Context& context, ValueId weight) const {
  if (!context.builder.is_constant(weight)) Refuse("the weight must be a constant");
  const ValueId filters = AsImage(context, weight);
  const TensorType type = context.builder.type(filters);
  if (kernel && (kernel->height != type.height() || kernel->width != type.width())) {
    Refuse("kernel_shape is ({}, {}), but the weight is {}", kernel->height, kernel->width,
           ToString(type.shape));
  }
  return filters;
}

ValueId Like(GraphBuilder& builder, ValueId image, ValueId like) {
  Shape shape = builder.type(image).shape;
  if (builder.type(like).shape.size() == 3) shape.erase(shape.begin() + 2);
  return Reshaped(builder, image, shape);
}

ConvolutionLowering ReadConvolution(Attributes& attributes) {
  return [sliding = Sliding(attributes), groups = attributes.Integer("group", 1)](
             Context& context, ValueId x, ValueId weight, std::optional<ValueId> bias) {
    const ValueId image = sliding.AsImage(context, x);
    return Like(context.builder,
                Convolved(context, {sliding.window, groups}, image,
                          sliding.AsFilters(context, weight), bias),
                x);
  };
}

std::function<ValueId(Context&, ValueId x)> ReadPool(Attributes& attributes, PoolKind kind) {
  const Sliding sliding(attributes);
  if (!sliding.kernel) Refuse("attribute kernel_shape is missing");
  Pool op{kind, *sliding.kernel, sliding.window, attributes.Integer("ceil_mode", 0) != 0};
  if (kind == PoolKind::kMax) {
    attributes.Discard({"storage_order"});  // of the indices, which nothing may read
  } else {
    op.count_padding = attributes.Integer("count_include_pad", 0) != 0;
  }
  return [=](Context& context, ValueId x) {
    return Like(context.builder, Pooled(context, op, sliding.AsImage(context, x)), x);
  };
}

}  // namespace convserve::onnx
