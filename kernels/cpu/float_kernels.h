#pragma once

// The inner loops of float32 convolution, on channels-last images.

#include <cmath>
#include <cstdint>

#include "kernels/cpu/patches.h"

namespace convserve::cpu {

PanelShape Panels();

// Where sums go, and what happens to them on the way: + bias + residual, and then a clamp that
// keeps NaN. Each pointer is at the first filter of the first pixel.
struct Epilogue {
  const float* bias;
  const float* residual;  // may be null; it lies as `output` does
  float* output;
  int64_t stride;  // from one pixel to the next
  float low = -INFINITY;
  float high = INFINITY;

  Epilogue At(int64_t pixel, int64_t filter) const {
    const int64_t at = pixel * stride + filter;
    return {bias + filter, residual != nullptr ? residual + at : nullptr, output + at, stride, low,
            high};
  }
};

// Each patch times each filter, from the start of a panel on.
void Multiply(const Patches& patches, const float* panels, int64_t filters,
              const Epilogue& epilogue);

// The same for one panel, with no epilogue. Each patch has a whole panel's room in `sums`.
void MultiplyOnePanel(const Patches& patches, const float* panel, int64_t filters, float* sums);

// Output row `y` of a convolution with one filter for each channel. There is at least a vector of
// channels, and the weights are [tap][channel].
void ConvolveRow(const Geometry& geometry, int64_t channels, const float* image, int64_t y,
                 const float* weights, const Epilogue& epilogue);

// Winograd's F(m x m, 3 x 3), where m is 2 or 4 and a tile has (m + 2)^2 points.

// Transforms the tile whose pixels begin at `pixels[0]` and on. Point `i` goes to `to + i *
// stride`. There is at least a vector of channels.
void TransformInput(int m, const float* const* pixels, int64_t channels, float* to, int64_t stride);

// Turns a tile's products back, and gives the epilogue the first `size` of its pixels. Their rows
// are `line` pixels apart.
void TransformOutput(int m, const float* points, int64_t stride, int64_t filters, Extent size,
                     int64_t line, const Epilogue& epilogue);

// The finite points beside 0 are ±1 for m = 2, and ± these for m = 4. They are exact in binary, and
// lose less than the usual 1 and 2.
inline constexpr float kNearPoint = 0.625F;
inline constexpr float kFarPoint = 1.5F;

}  // namespace convserve::cpu
