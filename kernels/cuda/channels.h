#pragma once

// Convolutions read channels-last input and weights, with each group's channels padded so that a
// pixel fills whole vector loads.

#include <cstdint>

#include "kernels/cuda/device/launchers.h"
#include "kernels/runtime/step.h"

namespace convserve::cuda {

// The channels that a group of `depth` is padded to. Tensor cores want 16 bytes, though for a
// float picture 8 are enough. A depthwise convolution is left alone.
constexpr int64_t PaddedDepth(DType dtype, int64_t depth, int64_t groups) {
  if (depth == 1 && groups > 1) return 1;
  const int64_t bytes = depth * SizeOf(dtype);
  return RoundUp(bytes, IsFloat(dtype) && bytes <= 8 ? 8 : kVectorBytes) / SizeOf(dtype);
}

// `image` in channels-last, with other channels and dtype.
TensorType WithChannels(const TensorType& image, DType dtype, int64_t channels);

// Adds what it takes, possibly nothing, to turn `from` into `to`, which WithChannels made of it.
// The new channels of each group hold zeros.
void AddChannelPadding(StepChain& chain, const TensorType& from, const TensorType& to,
                       int64_t groups, Queue queue);

// Calls `visit(filter, from, to)` with each element's index in `weight` and in its channels-last
// copy of `padded_depth` channels.
template <typename Visitor>
void ForEachWeight(const TensorType& weight, int64_t padded_depth, const Visitor& visit) {
  const int64_t depth = weight.channels();
  const int64_t taps = weight.height() * weight.width();
  const bool contiguous = weight.format == Format::kContiguous;
  for (int64_t filter = 0; filter < weight.shape[0]; ++filter) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t c = 0; c < depth; ++c) {
        visit(filter, filter * taps * depth + (contiguous ? c * taps + tap : tap * depth + c),
              (filter * taps + tap) * padded_depth + c);
      }
    }
  }
}

}  // namespace convserve::cuda
