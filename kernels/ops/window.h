#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/ops/geometry.h"
#include "kernels/tensor/digest.h"

namespace convserve {

// The most that a stride, dilation, kernel size or side of padding may be.
inline constexpr int64_t kMaxWindowValue = (int64_t{1} << 31) - 1;

// kSame puts an odd pixel of padding last and kSameLower first. Both ignore `Window::padding`.
enum class PaddingRule : uint8_t { kExplicit, kSame, kSameLower };

// How a kernel slides over an image. Shared by convolution, unfold, fold and pooling.
struct Window {
  Extent stride;
  Extent dilation;
  Sides padding;
  PaddingRule rule = PaddingRule::kExplicit;

  // Refuses attributes that are out of range.
  void Check(Extent kernel) const;

  // Validates the window and lays it over an image. A stride or dilation that is too large to take
  // effect comes back smaller, so neither exceeds the padded image.
  Geometry Slide(Extent image, Extent kernel) const;

  void AddTo(Hasher& hasher) const;
};

// Refuses an extent outside [1, kMaxWindowValue].
void CheckExtent(std::string_view field, Extent extent);

// Refuses a side outside [least, kMaxWindowValue].
void CheckSides(std::string_view field, const Sides& sides, int64_t least);

}  // namespace convserve
