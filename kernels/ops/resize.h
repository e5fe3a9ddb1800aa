#pragma once

#include <array>
#include <span>

#include "kernels/ops/geometry.h"
#include "kernels/ops/signature.h"

namespace convserve {

// Where an output pixel lies in the input: ONNX's coordinate_transformation_mode.
enum class Coordinates : uint8_t {
  kHalfPixel,
  kPytorchHalfPixel,
  kHalfPixelSymmetric,
  kAlignCorners,
  kAsymmetric,
};

// All but the first take the nearest pixel, and differ in how they round.
enum class Interpolation : uint8_t { kLinear, kFloor, kCeil, kHalfDown, kHalfUp };

// Resamples a float image, with no antialiasing, in the input's format. Places outside the image
// take its edge.
struct Resize {
  Extent size;  // of the output
  Interpolation interpolation = Interpolation::kLinear;
  Coordinates coordinates = Coordinates::kHalfPixel;
  // Height, then width: the factors that `size` was rounded down from, or 0 if it was given.
  std::array<double, 2> scale{};
  // Places are worked out as ONNX Runtime does, by PlaceInFloat32. Otherwise they are exact.
  bool in_float32 = false;

  // Fills in where each output row, and then each output column, reads.
  void FindSources(Extent input, std::span<ResizeSource> sources) const;
  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

// Where output pixel `index` of `size` lies among `input` pixels. Each step is rounded to float32,
// which decides the nearest pixel where a place is all but whole: 1 / float32(1/3) is 3.
// A place within 1e-6 of halfway is a tie.
float PlaceInFloat32(Coordinates coordinates, float index, float input, float size, float scale);

// The pixel that `interpolation` takes for a place, or else the place.
double Snap(Interpolation interpolation, double place);

// size * scale, rounded down. Refuses a scale that leaves no pixel, or too many.
int64_t ScaledSize(int64_t size, double scale);

}  // namespace convserve
