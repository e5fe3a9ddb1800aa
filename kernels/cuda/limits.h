#pragma once

#include <cstdint>
#include <memory>

#include "kernels/runtime/backend.h"

namespace convserve::cuda {

// The sizes at which the back end changes its method. Results do not depend on them.
struct Limits {
  // Past this many elements, kernels index in 64 bits and convolution does not use cuDNN, which
  // does not. At most 2^30, so that the sum of two indices fits 32 bits.
  int64_t narrow_limit = int64_t{1} << 30;
  // Of each of the two pinned buffers that transfers pass through.
  int64_t staging_bytes = int64_t{4} << 20;
};

std::unique_ptr<Backend> MakeBackend(int index, const Limits& limits);

}  // namespace convserve::cuda
