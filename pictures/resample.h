#pragma once

#include "pictures/picture.h"

namespace convserve::pictures {

enum class Filter { kBilinear, kBicubic };

// Along one axis, a picture is scaled to `scaled` pixels, of which `count` from `first` on are
// wanted.
struct Span {
  int64_t scaled;
  int64_t first;
  int64_t count;
};

// As Pillow's resize and then its crop: the filter widens as the picture shrinks, and one axis is
// rounded to 8 bits before the other is begun. Row y of the result goes to `to + y * stride`.
void Resample(const Picture& picture, Span rows, Span columns, Filter filter, uint8_t* to,
              int64_t stride);

// The most that it takes, beside the picture and the result.
int64_t ResampleBytes(Size size, Span rows, Span columns);

}  // namespace convserve::pictures
