#pragma once

// How pooling and resizing combine two pixels, on every back end.

#include <cmath>

#include "kernels/tensor/portable.h"

namespace convserve {

// NaN if either is.
CONVSERVE_PORTABLE float Greater(float so_far, float next) {
  const float greater = so_far < next ? next : so_far;
  return std::isnan(next) ? next : greater;
}

// With a weight of 0 it is `first`, even if that is infinite.
CONVSERVE_PORTABLE float Mix(float first, float second, float weight) {
  return weight == 0 ? first : (1 - weight) * first + weight * second;
}

}  // namespace convserve
