// Ops that make axes longer or shorter.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/ops/window.h"
#include "server/models/onnx/axes.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

Shape FirstAxes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void CheckLength(std::string_view list, size_t length, size_t expected) {
  if (length != expected) Refuse("{} has {} numbers; expected {}", list, length, expected);
}

Lowering ReadPad(Attributes& attributes) {
  using enum PadMode;
  const auto mode = attributes.Choose<PadMode>(
      "mode",
      {{"constant", kConstant}, {"reflect", kReflect}, {"edge", kReplicate}, {"wrap", kCircular}});
  return [mode](Context& context) {
    const size_t rank = context.ShapeOf(0).size();
    const Shape pads = context.Integers(1);
    const Shape axes = context.Has(3) ? FromTheStart(context.Integers(3), rank) : FirstAxes(rank);
    CheckLength("pads", pads.size(), 2 * axes.size());
    Shape before(rank);
    Shape after(rank);
    for (size_t i = 0; i < axes.size(); ++i) {
      before[axes[i]] = pads[i];
      after[axes[i]] = pads[axes.size() + i];
    }
    const double value = mode == kConstant && context.Has(2) ? context.Scalar(2) : 0;
    return Padded(context, context.Tensor(0), before, after, mode, value);
  };
}

Symbol Slice(Context& context) {
  const Shape before = context.ShapeOf(0);
  const Shape starts = context.Integers(1);
  const Shape ends = context.Integers(2);
  const Shape axes =
      FromTheStart(context.Has(3) ? context.Integers(3) : FirstAxes(starts.size()), before.size());
  const Shape steps = context.Has(4) ? context.Integers(4) : Shape(starts.size(), 1);
  CheckLength("starts", starts.size(), axes.size());
  CheckLength("ends", ends.size(), axes.size());
  CheckLength("steps", steps.size(), axes.size());

  Shape shape = before;
  Shape strides = StridesOf(before);
  Shape crop_before(before.size());
  Shape crop_after(before.size());
  int64_t first = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    const int64_t size = before[axis];
    if (steps[i] == 0 || (steps[i] != 1 && !context.IsKnown(0))) {
      Refuse("a step is {}; we slice tensors only with a step of 1", steps[i]);
    }
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size, size);
    const auto place = [&](int64_t index, int64_t least) {
      return std::clamp(index < 0 ? index + size : index, least, step > 0 ? size : size - 1);
    };
    const int64_t start = place(starts[i], 0);
    const int64_t end = place(ends[i], step > 0 ? 0 : -1);
    shape[axis] = std::max<int64_t>((end - start + step + (step > 0 ? -1 : 1)) / step, 0);
    first += start * strides[axis];
    strides[axis] *= step;
    crop_before[axis] = -start;
    crop_after[axis] = end - size;
    // The graph cannot show that a larger batch would be cut.
    const bool whole = starts[i] == 0 && ends[i] >= kMaxWindowValue;
    context.mixes_samples |= axis == 0 && !whole && !context.IsKnown(0);
  }
  if (context.IsKnown(0)) return Strided(context, context.Passed(0), shape, strides, first);
  return Padded(context, context.Tensor(0), crop_before, crop_after);
}

enum class Aspect { kStretch, kNotLarger, kNotSmaller };

// Sets the size and the scale of `op` from the node's `scales` or `sizes`.
void Measure(Context& context, const Shape& axes, Aspect aspect, Resize& op) {
  const Shape before = context.ShapeOf(0);
  Shape shape = before;
  std::vector<double> scales(before.size());
  if (context.Has(3) && context.ShapeOf(3) != Shape{0}) {
    const Shape sizes = Context::ToIntegers(context.Passed(3));
    CheckLength("sizes", sizes.size(), axes.size());
    std::vector<double> ratios;
    for (size_t i = 0; i < axes.size(); ++i) {
      shape[axes[i]] = sizes[i];
      ratios.push_back(static_cast<double>(sizes[i]) / before[axes[i]]);
    }
    for (const int64_t axis : aspect == Aspect::kStretch ? Shape{} : axes) {
      const auto [least, most] = std::ranges::minmax(ratios);
      scales[axis] = aspect == Aspect::kNotLarger ? least : most;
      shape[axis] = ToInteger(scales[axis] * before[axis] + 0.5);
    }
  } else {
    const Numbers given = context.Known(2);
    CheckLength("scales", given.values.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      scales[axes[i]] = given.values[i];
      // In float32, as ONNX's shape inference has it: 0.7 of 10 pixels is then 7.
      shape[axes[i]] = ToInteger(static_cast<float>(given.values[i] * before[axes[i]]));
    }
  }
  for (const int64_t axis : {0, 1}) {
    if (shape[axis] != before[axis] || (scales[axis] != 0 && scales[axis] != 1)) {
      Refuse("it resizes axis {} of {}; we resize only height and width", axis, ToString(before));
    }
  }
  op.size = {shape[2], shape[3]};
  op.scale = {scales[2], scales[3]};
}

Lowering ReadResize(Attributes& attributes) {
  using enum Coordinates;
  using enum Interpolation;
  // These and the `roi` input concern the cubic mode, antialiasing and tf_crop_and_resize.
  attributes.Discard({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  attributes.RequireZero("antialias");
  const auto nearest =
      attributes.Choose<Interpolation>("nearest_mode", {{"round_prefer_floor", kHalfDown},
                                                        {"round_prefer_ceil", kHalfUp},
                                                        {"floor", kFloor},
                                                        {"ceil", kCeil}});
  Resize op;
  op.interpolation =
      attributes.Choose<Interpolation>("mode", {{"nearest", nearest}, {"linear", kLinear}});
  op.coordinates = attributes.Choose<Coordinates>("coordinate_transformation_mode",
                                                  {{"half_pixel", kHalfPixel},
                                                   {"pytorch_half_pixel", kPytorchHalfPixel},
                                                   {"half_pixel_symmetric", kHalfPixelSymmetric},
                                                   {"align_corners", kAlignCorners},
                                                   {"asymmetric", kAsymmetric}});
  const auto aspect =
      attributes.Choose<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::kStretch},
                                                             {"not_larger", Aspect::kNotLarger},
                                                             {"not_smaller", Aspect::kNotSmaller}});
  const Shape axes = FromTheStart(attributes.Take<Shape>("axes").value_or(FirstAxes(4)), 4);
  return [=](Context& context) {
    const ValueId input = context.Tensor(0);
    CheckImage("input", context.builder.type(input));
    Resize measured = op;
    Measure(context, axes, aspect, measured);
    return context.builder.AddNode(measured, {input});
  };
}

}  // namespace

OpTable ResizingOps() {
  return {{"Pad", {4, ReadPad}}, {"Resize", {4, ReadResize}}, {"Slice", Plain(5, Slice)}};
}

}  // namespace convserve::onnx
