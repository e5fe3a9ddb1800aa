#include "kernels/ops/resize.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/window.h"
#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// `length` is the output's size before it was rounded down to `size`.
double Place(Coordinates coordinates, double index, double input, double size, double length) {
  const double half_pixel = (index + 0.5) * input / length - 0.5;
  switch (coordinates) {
    case Coordinates::kHalfPixel: return half_pixel;
    case Coordinates::kPytorchHalfPixel: return size > 1 ? half_pixel : 0;
    case Coordinates::kHalfPixelSymmetric:
      return (input - 1) / 2 + (index - (size - 1) / 2) * input / length;
    case Coordinates::kAlignCorners: return size > 1 ? index * (input - 1) / (size - 1) : 0;
    case Coordinates::kAsymmetric: break;
  }
  return index * input / length;
}

// A place that is a pixel, or halfway between two, but for rounding: 21 / 2.1 is 10.
double Tidy(double place, double input) {
  const double nearest = std::round(2 * place) / 2;
  return std::abs(place - nearest) <= 0x1p-50 * input ? nearest : place;
}

float RoughPlace(Coordinates coordinates, float index, float input, float size, float scale) {
  const float centre = (index + 0.5F) / scale;
  switch (coordinates) {
    case Coordinates::kHalfPixel: return centre - 0.5F;
    case Coordinates::kPytorchHalfPixel: return size > 1 ? centre - 0.5F : 0;
    case Coordinates::kHalfPixelSymmetric:
      return static_cast<float>(input / 2 * (1 - size / (scale * input)) + (index + 0.5) / scale -
                                0.5);
    case Coordinates::kAlignCorners: return size > 1 ? index * (input - 1) / (size - 1) : 0;
    case Coordinates::kAsymmetric: break;
  }
  return index / scale;
}

void FindAlong(const Resize& op, double input, double scale, std::span<ResizeSource> sources) {
  const auto size = static_cast<double>(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    const double exact = Place(op.coordinates, i, input, size, scale > 0 ? scale * input : size);
    const double found = op.in_float32 ? PlaceInFloat32(op.coordinates, i, input, size,
                                                        scale > 0 ? scale : size / input)
                                       : Tidy(exact, input);
    const double place = std::clamp(Snap(op.interpolation, found), 0.0, input - 1);
    sources[i] = {static_cast<int32_t>(place), static_cast<int32_t>(std::ceil(place)),
                  static_cast<float>(place - std::floor(place))};
  }
}

}  // namespace

double Snap(Interpolation interpolation, double place) {
  switch (interpolation) {
    case Interpolation::kFloor: return std::floor(place);
    case Interpolation::kCeil: return std::ceil(place);
    case Interpolation::kHalfDown: return std::ceil(place - 0.5);
    case Interpolation::kHalfUp: return std::floor(place + 0.5);
    case Interpolation::kLinear: break;
  }
  return place;
}

float PlaceInFloat32(Coordinates coordinates, float index, float input, float size, float scale) {
  const float place = RoughPlace(coordinates, index, input, size, scale);
  const float halfway = std::floor(place) + 0.5F;
  return std::abs(place - halfway) <= 1e-6F ? halfway : place;
}

int64_t ScaledSize(int64_t size, double scale) {
  const double scaled = std::floor(static_cast<double>(size) * scale);
  if (std::isnan(scaled) || scaled < 1 || scaled > kMaxWindowValue) {
    Refuse("a scale of {} turns {} pixels into {}; expected 1 to {}", scale, size, scaled,
           kMaxWindowValue);
  }
  return static_cast<int64_t>(scaled);
}

void Resize::FindSources(Extent input, std::span<ResizeSource> sources) const {
  FindAlong(*this, input.height, scale[0], sources.first(size.height));
  FindAlong(*this, input.width, scale[1], sources.subspan(size.height, size.width));
}

Signature Resize::Infer(Operands operands) const {
  CheckOperandCount("resize", operands, 1, 1);
  TensorType output = operands[0];
  CheckImage("input", output);
  CheckFloat("input", output);
  CheckExtent("the input's size", {output.height(), output.width()});
  CheckExtent("size", size);
  output.shape[2] = size.height;
  output.shape[3] = size.width;
  return {.output = output};
}

void Resize::AddTo(Hasher& hasher) const {
  const auto& [its_size, its_interpolation, its_coordinates, its_scale, its_in_float32] = *this;
  hasher.Add(its_size, its_interpolation, its_coordinates, its_scale, its_in_float32);
}

}  // namespace convserve
