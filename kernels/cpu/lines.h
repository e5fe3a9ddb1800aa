#pragma once

// The inner loops of the ops around a convolution, over float32, with the best instructions that
// this CPU has.

#include <cstdint>

#include "kernels/ops/binary_kind.h"
#include "kernels/ops/pool.h"
#include "kernels/ops/reduce.h"

namespace convserve::cpu {

// Floats that are dense (a stride of 1), or one float repeated (0).
struct Line {
  const float* data;
  int64_t stride;
};

// `result` may be one of the inputs, here and below.
void CombineLines(BinaryKind kind, Line a, Line b, int64_t count, float* result);

// `scale` and `shift` have the same stride.
void ScaleAndShift(const float* x, Line scale, const float* shift, int64_t count, float* result);

// round(x / scale) + zero_point, not yet clamped.
void QuantizeLine(const float* x, int64_t count, float scale, float zero_point, float* result);

// table[256 * first + second]
void LookUpPairs(const uint8_t* table, const uint8_t* first, const uint8_t* second, int64_t count,
                 uint8_t* result);

// The two halves of a softmax along a dense line, between which comes the exponential.
void SubtractGreatest(const float* x, int64_t count, float* result);
void DivideBySum(float* x, int64_t count);

// `parameters` are the line's scales and then its shifts, or null.
void NormalizeLine(const Normalize& op, const float* x, int64_t size, int64_t stride,
                   const float* parameters, float* y);

// Output row `y` of one plane whose pixels have `depth` elements.
void PoolRow(const Pool& op, const Geometry& geometry, int64_t depth, const float* plane, int64_t y,
             float* row);

}  // namespace convserve::cpu
