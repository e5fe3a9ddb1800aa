#pragma once

// Plain numbers that describe windows and borders, for the kernels of every back end.

#include <cstdint>

#include "kernels/tensor/portable.h"

namespace convserve {

struct Extent {
  int64_t height = 1;
  int64_t width = 1;
};

struct Sides {
  int64_t top = 0;
  int64_t left = 0;
  int64_t bottom = 0;
  int64_t right = 0;

  bool operator==(const Sides&) const = default;
};

// A window's path along one axis of an image. Tap `k` of position `o` reads the image at
// o * stride + k * dilation - before; outside [0, image) lies padding.
struct Axis {
  int64_t image;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  int64_t positions;

  CONVSERVE_PORTABLE int64_t span() const { return (kernel - 1) * dilation + 1; }
  CONVSERVE_PORTABLE int64_t padded() const { return before + image + after; }

  // Where tap 0 of a position reads.
  CONVSERVE_PORTABLE int64_t Start(int64_t position) const { return position * stride - before; }
  // How many taps of a position read below `limit`. Those inside the image run from
  // TapsBelow(position, 0) to TapsBelow(position, image).
  CONVSERVE_PORTABLE int64_t TapsBelow(int64_t position, int64_t limit) const {
    const int64_t room = limit - Start(position);
    if (room <= 0) return 0;
    if (room >= span()) return kernel;
    return dilation == 1 ? room : (room + dilation - 1) / dilation;
  }
};

struct Geometry {
  Axis height;
  Axis width;

  Sides padding() const { return {height.before, width.before, height.after, width.after}; }
};

// An output row or column of a resized image is (1 - weight) * first + weight * second. The two
// are the same if the weight is 0.
struct ResizeSource {
  int32_t first;
  int32_t second;
  float weight;
};

enum class PadMode : uint8_t { kConstant, kReflect, kReplicate, kCircular };

// The index in [0, size) that a padded axis shows at `index`, or -1 for the constant.
template <typename Index>
CONVSERVE_PORTABLE Index PadSource(PadMode mode, Index index, Index size) {
  if (index >= 0 && index < size) return index;
  if (mode == PadMode::kConstant) return -1;
  if (mode == PadMode::kReplicate || size == 1) return index < 0 ? 0 : size - 1;
  const Index period = mode == PadMode::kCircular ? size : 2 * (size - 1);
  Index phase = index % period;
  if (phase < 0) phase += period;
  return phase < size ? phase : period - phase;
}

}  // namespace convserve
