// Resampling, with places worked out as ONNX Runtime does.

#include <algorithm>
#include <cmath>
#include <tuple>

#include "kernels/tensor/number.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

enum class Aspect { kStretch, kNotLarger, kNotSmaller };
enum class TensorFlow { kNo, kHalfPixel, kCrop };

struct Mode {
  Interpolation interpolation = Interpolation::kFloor;
  bool cubic = false;
  Coordinates coordinates = Coordinates::kAsymmetric;
  TensorFlow tensor_flow = TensorFlow::kNo;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_a = -0.75F;
  float outside = 0;  // what lies past a crop
};

// What becomes of one axis.
struct Stretch {
  int64_t input;
  int64_t size;
  float scale = 1;
  float start = 0;  // These two are of a crop, as shares of the axis.
  float end = 1;

  bool changes() const { return size != input || scale != 1 || start != 0 || end != 1; }
};

float PlaceOf(const Mode& mode, const Stretch& axis, float index) {
  const auto last = static_cast<float>(axis.input - 1);
  if (mode.tensor_flow == TensorFlow::kHalfPixel) index += 0.5F;
  if (mode.tensor_flow != TensorFlow::kCrop)
    return PlaceInFloat32(mode.coordinates, index, axis.input, axis.size, axis.scale);
  if (axis.size == 1) return 0.5F * (axis.start + axis.end) * last;
  return axis.start * last +
         index * (axis.end - axis.start) * last / static_cast<float>(axis.size - 1);
}

double WeightAt(const Mode& mode, double distance) {
  const double a = mode.cubic_a;
  const double x = std::abs(distance);
  if (!mode.cubic) return std::max(1 - x, 0.0);
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

// The general way, for one axis: each output gathers its taps, and adds them up by their weights.
ValueId ResizeAlong(GraphBuilder& builder, const Mode& mode, ValueId x, int64_t axis,
                    const Stretch& stretch) {
  const bool nearest = mode.interpolation != Interpolation::kLinear;
  const double spread = mode.antialias ? std::max(1.0 / stretch.scale, 1.0) : 1;
  const auto reach =
      static_cast<int64_t>(std::ceil(std::min((mode.cubic ? 2 : 1) * spread, 0x1p30)));
  const int64_t taps = nearest ? 1 : 2 * reach;
  // Making these through the builder holds them to its limit.
  std::vector<double> sources = ToNumbers(
      builder.value(AddFilled(builder, {DType::kFloat64, {stretch.size, taps}}, 0)).view());
  std::vector<double> weights(sources.size());
  std::vector<double> outside(stretch.size);
  const auto last = static_cast<double>(stretch.input - 1);
  for (int64_t i = 0; i < stretch.size; ++i) {
    const double place = PlaceOf(mode, stretch, i);
    if (!std::isfinite(place)) Refuse("its roi is not finite");
    outside[i] = mode.tensor_flow == TensorFlow::kCrop && (place < 0 || place > last) ? 1 : 0;
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double source =
          nearest ? Snap(mode.interpolation, place) : std::floor(place) - reach + 1 + tap;
      sources[i * taps + tap] = std::clamp(source, 0.0, last);
      const bool counts = !mode.exclude_outside || source == sources[i * taps + tap];
      total += weights[i * taps + tap] = counts ? WeightAt(mode, (source - place) / spread) : 0;
    }
    for (int64_t tap = 0; tap < taps && total != 0; ++tap) weights[i * taps + tap] /= total;
  }

  Shape shape = builder.type(x).shape;
  Shape line(shape.size() - axis, 1);
  line[0] = shape[axis] = stretch.size;
  const TensorType table{DType::kInt64, nearest ? Shape{stretch.size} : Shape{stretch.size, taps}};
  x = Gathered(builder, x, AddNumbers(builder, table, sources), axis);
  if (!nearest) {
    Shape each = line;
    each.insert(each.begin() + 1, taps);
    x = Applied(builder, kMultiply, {x, AddNumbers(builder, {DType::kFloat32, each}, weights)});
    x = Reshaped(builder, Reduced(builder, ReduceKind::kSum, x, {axis + 1}), shape);
  }
  if (std::ranges::count(outside, 1) == 0) return x;
  const ValueId fill =
      Cast(builder, AddNumbers(builder, {DType::kFloat32}, {mode.outside}), builder.type(x).dtype);
  return Applied(builder, kSelect, {AddNumbers(builder, {DType::kBool, line}, outside), fill, x});
}

ValueId Resized(GraphBuilder& builder, const Mode& mode, ValueId x,
                const std::vector<Stretch>& axes) {
  const DType dtype = builder.type(x).dtype;
  for (const Stretch& axis : axes) CheckExtent("the size", {axis.input, axis.size});
  if (mode.tensor_flow != TensorFlow::kCrop &&
      std::ranges::all_of(axes, [](const Stretch& axis) { return axis.size == axis.input; }))
    return x;

  const bool usual = IsFloat(dtype) && axes.size() == 4 && !mode.cubic && !mode.antialias &&
                     mode.tensor_flow == TensorFlow::kNo && !axes[0].changes();
  const auto image = [&](ValueId planes, const Stretch& height, const Stretch& width) {
    return builder.AddNode(Resize{{height.size, width.size},
                                  mode.interpolation,
                                  mode.coordinates,
                                  {height.scale, width.scale},
                                  true},
                           {planes});
  };
  if (usual && !axes[1].changes()) return image(x, axes[2], axes[3]);
  if (usual && !axes[3].changes())
    return Transposed(builder, image(Transposed(builder, x, {0, 3, 1, 2}), axes[1], axes[2]),
                      {0, 2, 3, 1});

  const bool blends = mode.interpolation == Interpolation::kLinear;
  if (blends) x = Cast(builder, x, DType::kFloat32);
  for (const int64_t axis : AllAxes(axes.size())) {
    if (axes[axis].changes()) x = ResizeAlong(builder, mode, x, axis, axes[axis]);
  }
  // ONNX Runtime cuts a linear blend of integers, and rounds the others.
  if (mode.cubic || mode.antialias) return builder.AddNode(Clone{dtype}, {x});
  return Cast(builder, x, dtype);
}

void Scale(std::vector<Stretch>& all, const Shape& axes, const std::vector<double>& scales) {
  CheckLength("scales", scales.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& axis = all[axes[i]];
    axis.scale = static_cast<float>(scales[i]);
    // In float32, as ONNX's shape inference has it: 0.7 of 10 pixels is then 7.
    axis.size = Convert<int32_t>(std::floor(axis.scale * static_cast<float>(axis.input)));
  }
}

void Fit(std::vector<Stretch>& all, const Shape& axes, const Shape& sizes, Aspect aspect) {
  CheckLength("sizes", sizes.size(), axes.size());
  std::vector<float> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& axis = all[axes[i]];
    axis.size = sizes[i];
    scales.push_back(axis.scale = static_cast<float>(sizes[i]) / static_cast<float>(axis.input));
  }
  for (const int64_t axis : aspect == Aspect::kStretch ? Shape{} : axes) {
    const auto [least, most] = std::ranges::minmax(scales);
    all[axis].scale = aspect == Aspect::kNotLarger ? least : most;
    all[axis].size =
        Convert<int32_t>(std::round(all[axis].scale * static_cast<float>(all[axis].input)));
  }
}

std::vector<Stretch> Unchanged(const Shape& shape) {
  std::vector<Stretch> all;
  for (const int64_t size : shape) all.push_back({size, size});
  return all;
}

// Upsample, and Resize at opset 10. The scales were an attribute before opset 9.
Lowering ReadUpsample(Attributes& attributes) {
  const bool linear =
      attributes.Choose<bool>("mode", {{"nearest", false}, {"linear", true}, {"bilinear", true}});
  return [linear, given = attributes.Take<std::vector<float>>("scales")](Context& context) {
    std::vector<Stretch> all = Unchanged(context.ShapeOf(0));
    Scale(all, AllAxes(all.size()),
          given ? std::vector<double>(given->begin(), given->end()) : context.Numbers(1));
    if (linear) return Resized(context.builder, {Interpolation::kLinear}, context[0], all);
    // The nearest pixel is the one below where an axis grows, and the one above where it shrinks.
    ValueId x = context[0];
    for (const bool shrinks : {true, false}) {
      std::vector<Stretch> some = Unchanged(context.builder.type(x).shape);
      for (size_t axis = 0; axis < all.size(); ++axis) {
        if ((all[axis].scale < 1) == shrinks) some[axis] = all[axis];
      }
      x = Resized(context.builder, {shrinks ? Interpolation::kCeil : Interpolation::kFloor}, x,
                  some);
    }
    return x;
  };
}

Mode TakeMode(Attributes& attributes) {
  using enum Coordinates;
  using Way = Interpolation;
  Mode mode{.antialias = attributes.Integer("antialias", 0) != 0,
            .exclude_outside = attributes.Integer("exclude_outside", 0) != 0,
            .cubic_a = attributes.Float("cubic_coeff_a", -0.75F),
            .outside = attributes.Float("extrapolation_value", 0)};
  const auto nearest =
      attributes.Choose<Way>("nearest_mode", {{"round_prefer_floor", Way::kHalfDown},
                                              {"round_prefer_ceil", Way::kHalfUp},
                                              {"floor", Way::kFloor},
                                              {"ceil", Way::kCeil}});
  std::tie(mode.interpolation, mode.cubic) =
      attributes.Choose<std::pair<Way, bool>>("mode", {{"nearest", {nearest, false}},
                                                       {"linear", {Way::kLinear, false}},
                                                       {"cubic", {Way::kLinear, true}}});
  std::tie(mode.coordinates, mode.tensor_flow) =
      attributes.Choose<std::pair<Coordinates, TensorFlow>>(
          "coordinate_transformation_mode",
          {{"half_pixel", {kHalfPixel, {}}},
           {"pytorch_half_pixel", {kPytorchHalfPixel, {}}},
           {"half_pixel_symmetric", {kHalfPixelSymmetric, {}}},
           {"align_corners", {kAlignCorners, {}}},
           {"asymmetric", {kAsymmetric, {}}},
           {"tf_half_pixel_for_nn", {kAsymmetric, TensorFlow::kHalfPixel}},
           {"tf_crop_and_resize", {kAsymmetric, TensorFlow::kCrop}}});
  return mode;
}

Lowering ReadResize(Attributes& attributes) {
  if (attributes.opset < 11) return ReadUpsample(attributes);
  const auto aspect =
      attributes.Choose<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::kStretch},
                                                             {"not_larger", Aspect::kNotLarger},
                                                             {"not_smaller", Aspect::kNotSmaller}});
  return [aspect, mode = TakeMode(attributes),
          given = attributes.Take<Shape>("axes")](Context& context) {
    std::vector<Stretch> all = Unchanged(context.ShapeOf(0));
    const Shape axes = FromTheStart(given.value_or(AllAxes(all.size())), all.size());
    if (context.Has(3) && context.ShapeOf(3) != Shape{0}) {
      Fit(all, axes, context.Sizes(3), aspect);
    } else {
      Scale(all, axes, context.Numbers(2));
    }
    if (mode.tensor_flow == TensorFlow::kCrop) {
      const std::vector<double> roi = context.Numbers(1);
      CheckLength("roi", roi.size(), 2 * axes.size());
      for (size_t i = 0; i < axes.size(); ++i) {
        all[axes[i]].start = static_cast<float>(roi[i]);
        all[axes[i]].end = static_cast<float>(roi[axes.size() + i]);
      }
    }
    return Resized(context.builder, mode, context[0], all);
  };
}

}  // namespace

OpTable ResizingOps() { return {{"Resize", {4, ReadResize}}, {"Upsample", {2, ReadUpsample}}}; }

}  // namespace convserve::onnx
