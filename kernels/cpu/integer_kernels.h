#pragma once

// The inner loops of quantized convolution. They are ours because oneDNN's saturate on CPUs without
// VNNI and round sums above 2^24. Sums wrap modulo 2^32, so corrections may be added in any order.

#include <cstdint>

#include "kernels/cpu/patches.h"
#include "kernels/ops/requantize.h"
#include "kernels/tensor/dtype.h"

namespace convserve::cpu {

// Whether a word is four bytes, unsigned in a patch and signed in a filter. Otherwise it is two
// int16.
bool MultipliesBytes();

// Whole panels on every CPU, whose outputs fill a line of the cache.
inline constexpr int64_t kFiltersAtOnce = 64;

// Takes at most that many filters, and gives each patch room for that many sums.
void MultiplyIntegers(const Patches& patches, const std::byte* panels, int64_t filters,
                      int32_t* sums);

// Each writes `from[i] - zero_point`, from int8 or uint8.
void Centre(DType dtype, const std::byte* from, int64_t count, int32_t zero_point, int16_t* to);
void Centre(DType dtype, const std::byte* from, int64_t count, int32_t zero_point, float* to);

// Turns sums into outputs: sum + offsets[f] - weight_zero_points[f] * patch_sums[p], then the bias,
// by Requantize if 8-bit.
struct IntegerEpilogue {
  const int32_t* offsets;
  const int32_t* weight_zero_points;
  const int32_t* biases;
  const float* multipliers;
  const int32_t* patch_sums;  // null if the weights' zero points are all 0
  bool large_bias;            // Whether adding it may pass 32 bits.
  DType dtype;
  Rounding rounding;
  int32_t zero_point;
  std::byte* output;
  int64_t output_stride;  // elements from one pixel to the next
};

// `sums` has `stride` for each pixel. Floats must be whole.
void FinishSums(const int32_t* sums, int64_t stride, int64_t pixels, int64_t filters,
                const IntegerEpilogue& epilogue);
void FinishSums(const float* sums, int64_t stride, int64_t pixels, int64_t filters,
                const IntegerEpilogue& epilogue);

}  // namespace convserve::cpu
