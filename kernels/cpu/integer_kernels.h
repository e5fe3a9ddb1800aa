#pragma once

// The inner loops of quantized convolution. They are ours because oneDNN's saturate on CPUs without
// VNNI and round sums above 2^24. Sums wrap modulo 2^32, so corrections may be added in any order.

#include <cstdint>

#include "kernels/ops/requantize.h"
#include "kernels/tensor/dtype.h"

namespace convserve::cpu {

// Packed weights are [filters / kFilterBlock][terms / kTermBlock][kFilterBlock][kTermBlock].
inline constexpr int64_t kFilterBlock = 32;
inline constexpr int64_t kTermBlock = 4;
inline constexpr int64_t kPatchBlock = 8;
inline constexpr int64_t kTilePatches = 4 * kPatchBlock;

// The windows of some output pixels. Each is a number of runs of bytes, read where they lie.
struct IntegerTile {
  const uint8_t* const* runs;  // [run][kTilePatches], filled up to a whole block of patches
  int64_t run_count;
  int64_t run_bytes;
  int64_t run_terms;  // What is read of a run. Past `run_bytes`, it meets weights of 0.
  int64_t patch_count;
  int64_t filters;
  uint32_t* sums;  // [kTilePatches][filters, rounded up to a block]
};

// Turns sums into outputs: sum + offsets[f] - weight_zero_points[f] * (the sum of the patch), then
// the bias, by Requantize if 8-bit. The arrays can be read to the end of a block of filters.
struct IntegerEpilogue {
  const uint32_t* offsets;
  const uint32_t* weight_zero_points;  // null if all are 0
  const float* multipliers;
  const int32_t* biases;
  DType dtype;
  Rounding rounding;
  int32_t zero_point;
  void* output;
  int64_t output_stride;  // elements from one pixel to the next
};

// sums[p][f] = the sum over the terms t of patch p, of term t * weights[f][t].
void MultiplyPatches(const IntegerTile& tile, const int8_t* weights);

// sums[p][f] = the sum over the runs r of patch p, of run[f] * weights[r][f].
void MultiplyDepthwise(const IntegerTile& tile, const int32_t* weights);

void FinishSums(const IntegerTile& tile, const IntegerEpilogue& epilogue);

}  // namespace convserve::cpu
