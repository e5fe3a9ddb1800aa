#pragma once

#include <cstdint>

namespace convserve::cuda {

// How the back end goes about its work. Results do not depend on these.
struct Options {
  bool replay = true;  // whether graphs that recur become CUDA graphs
  // Past this many elements, kernels index in 64 bits and convolution does not use cuDNN, which
  // does not. At most 2^30, so that the sum of two indices fits 32 bits.
  int64_t narrow_limit = int64_t{1} << 30;
  // Of each of a stream's two pinned buffers. A batch that fits them waits for the device once.
  int64_t staging_bytes = int64_t{16} << 20;
  // What Backend::AllocatePinned may have lent out at once.
  int64_t pinned_bytes = 0;
};

}  // namespace convserve::cuda
