#include "kernels/cpu/lines.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "kernels/ops/blend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lines.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
// Most of these are plain loops, which the compiler vectorises for each instruction set.
namespace convserve::cpu::HWY_NAMESPACE {

template <BinaryKind kKind>
void CombineAs(Line a, Line b, int64_t count, float* result) {
  const float x = *a.data;
  const float y = *b.data;
  if (b.stride == 0 && a.stride == 0) {
    std::fill_n(result, count, Combine(kKind, x, y));
  } else if (b.stride == 0) {
    for (int64_t i = 0; i < count; ++i) result[i] = Combine(kKind, a.data[i], y);
  } else if (a.stride == 0) {
    for (int64_t i = 0; i < count; ++i) result[i] = Combine(kKind, x, b.data[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) result[i] = Combine(kKind, a.data[i], b.data[i]);
  }
}

void CombineAny(BinaryKind kind, Line a, Line b, int64_t count, float* result) {
  using enum BinaryKind;
  switch (kind) {
    case kAdd: return CombineAs<kAdd>(a, b, count, result);
    case kSubtract: return CombineAs<kSubtract>(a, b, count, result);
    case kMultiply: return CombineAs<kMultiply>(a, b, count, result);
    case kDivide: return CombineAs<kDivide>(a, b, count, result);
    case kPrelu: return CombineAs<kPrelu>(a, b, count, result);
  }
}

void ScaleAndShiftAny(const float* x, Line scale, const float* shift, int64_t count,
                      float* result) {
  if (scale.stride == 0) {
    const float factor = *scale.data;
    const float term = *shift;
    for (int64_t i = 0; i < count; ++i) result[i] = x[i] * factor + term;
  } else {
    for (int64_t i = 0; i < count; ++i) result[i] = x[i] * scale.data[i] + shift[i];
  }
}

void QuantizeAny(const float* x, int64_t count, float scale, float zero_point, float* result) {
  for (int64_t i = 0; i < count; ++i) result[i] = std::rint(x[i] / scale) + zero_point;
}

// The indices are made in vectors, which leaves two loads and a store for each element.
void LookUpAny(const uint8_t* table, const uint8_t* first, const uint8_t* second, int64_t count,
               uint8_t* result) {
  std::array<uint16_t, 256> indices;
  for (int64_t done = 0; done < count; done += std::ssize(indices)) {
    const int64_t some = std::min(std::ssize(indices), count - done);
    for (int64_t i = 0; i < some; ++i) indices[i] = first[done + i] * 256 + second[done + i];
#pragma GCC unroll 8
    for (int64_t i = 0; i < some; ++i) result[done + i] = table[indices[i]];
  }
}

using Tag = hwy::HWY_NAMESPACE::ScalableTag<float>;
constexpr auto kLanes = static_cast<int64_t>(hwy::HWY_NAMESPACE::MaxLanes(Tag()));

// A NaN may be passed over here, since it spoils the sum later.
void SubtractGreatestAny(const float* x, int64_t count, float* result) {
  namespace hn = hwy::HWY_NAMESPACE;
  auto most = hn::Set(Tag(), -INFINITY);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) most = hn::Max(most, hn::LoadU(Tag(), x + i));
  float greatest = hn::GetLane(hn::MaxOfLanes(Tag(), most));
  for (; i < count; ++i) greatest = std::max(greatest, x[i]);
  for (i = 0; i < count; ++i) result[i] = x[i] - greatest;
}

void DivideBySumAny(float* x, int64_t count) {
  namespace hn = hwy::HWY_NAMESPACE;
  auto sums = hn::Zero(Tag());
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sums = hn::Add(sums, hn::LoadU(Tag(), x + i));
  const float share =
      1 / std::accumulate(x + i, x + count, hn::GetLane(hn::SumOfLanes(Tag(), sums)));
  for (i = 0; i < count; ++i) x[i] *= share;
}

// `stride` is a number, or a type that says 1.
template <typename Stride>
void NormalizeAs(const Normalize& op, const float* x, int64_t size, Stride stride,
                 const float* parameters, float* y) {
  double mean = 0;
  if (op.centred) {
#pragma omp simd simdlen(16) reduction(+ : mean)
    for (int64_t i = 0; i < size; ++i) mean += x[i * stride];
    mean /= size;
  }
  double squares = 0;
#pragma omp simd simdlen(16) reduction(+ : squares)
  for (int64_t i = 0; i < size; ++i) squares += (x[i * stride] - mean) * (x[i * stride] - mean);
  const double factor = 1 / std::sqrt(squares / size + op.epsilon);
  for (int64_t i = 0; i < size; ++i) {
    const double unit = (x[i * stride] - mean) * factor;
    y[i * stride] = parameters == nullptr ? unit : unit * parameters[i] + parameters[size + i];
  }
}

void NormalizeAny(const Normalize& op, const float* x, int64_t size, int64_t stride,
                  const float* parameters, float* y) {
  if (stride != 1) return NormalizeAs(op, x, size, stride, parameters, y);
  NormalizeAs(op, x, size, std::integral_constant<int64_t, 1>(), parameters, y);
}

// Sums are float64, since a window may be a whole photograph.
template <bool kMax>
void PoolRowAs(bool count_padding, const Geometry& geometry, int64_t depth, const float* plane,
               int64_t y, float* pixel) {
  constexpr int64_t kChannelsAtOnce = 256;
  std::array<std::conditional_t<kMax, float, double>, kChannelsAtOnce> results;
  const auto [height, width] = geometry;
  const int64_t top = height.TapsBelow(y, 0);
  const int64_t bottom = height.TapsBelow(y, height.image);
  for (int64_t x = 0; x < width.positions; ++x, pixel += depth) {
    const int64_t left = width.TapsBelow(x, 0);
    const int64_t right = width.TapsBelow(x, width.image);
    const int64_t taps = count_padding ? height.TapsBelow(y, height.image + height.after) *
                                             width.TapsBelow(x, width.image + width.after)
                                       : (bottom - top) * (right - left);
    const double share = 1 / std::max<double>(taps, 1);
    for (int64_t first = 0; first < depth; first += kChannelsAtOnce) {
      const int64_t count = std::min(kChannelsAtOnce, depth - first);
      for (int64_t c = 0; c < count; ++c) results[c] = kMax ? -INFINITY : 0;
      for (int64_t i = top; i < bottom; ++i) {
        const int64_t line = (height.Start(y) + i * height.dilation) * width.image + width.Start(x);
        for (int64_t j = left; j < right; ++j) {
          const float* tap = plane + (line + j * width.dilation) * depth + first;
          for (int64_t c = 0; c < count; ++c) {
            results[c] = kMax ? Greater(results[c], tap[c]) : results[c] + tap[c];
          }
        }
      }
      for (int64_t c = 0; c < count; ++c) pixel[first + c] = kMax ? results[c] : results[c] * share;
    }
  }
}

void PoolRowAny(const Pool& op, const Geometry& geometry, int64_t depth, const float* plane,
                int64_t y, float* row) {
  (op.kind == PoolKind::kMax ? PoolRowAs<true> : PoolRowAs<false>)(op.count_padding, geometry,
                                                                   depth, plane, y, row);
}

}  // namespace convserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace convserve::cpu {

HWY_EXPORT(CombineAny);
HWY_EXPORT(ScaleAndShiftAny);
HWY_EXPORT(QuantizeAny);
HWY_EXPORT(LookUpAny);
HWY_EXPORT(SubtractGreatestAny);
HWY_EXPORT(DivideBySumAny);
HWY_EXPORT(NormalizeAny);
HWY_EXPORT(PoolRowAny);

void CombineLines(BinaryKind kind, Line a, Line b, int64_t count, float* result) {
  HWY_DYNAMIC_DISPATCH(CombineAny)(kind, a, b, count, result);
}

void ScaleAndShift(const float* x, Line scale, const float* shift, int64_t count, float* result) {
  HWY_DYNAMIC_DISPATCH(ScaleAndShiftAny)(x, scale, shift, count, result);
}

void QuantizeLine(const float* x, int64_t count, float scale, float zero_point, float* result) {
  HWY_DYNAMIC_DISPATCH(QuantizeAny)(x, count, scale, zero_point, result);
}

void LookUpPairs(const uint8_t* table, const uint8_t* first, const uint8_t* second, int64_t count,
                 uint8_t* result) {
  HWY_DYNAMIC_DISPATCH(LookUpAny)(table, first, second, count, result);
}

void SubtractGreatest(const float* x, int64_t count, float* result) {
  HWY_DYNAMIC_DISPATCH(SubtractGreatestAny)(x, count, result);
}

void DivideBySum(float* x, int64_t count) { HWY_DYNAMIC_DISPATCH(DivideBySumAny)(x, count); }

void NormalizeLine(const Normalize& op, const float* x, int64_t size, int64_t stride,
                   const float* parameters, float* y) {
  HWY_DYNAMIC_DISPATCH(NormalizeAny)(op, x, size, stride, parameters, y);
}

void PoolRow(const Pool& op, const Geometry& geometry, int64_t depth, const float* plane, int64_t y,
             float* row) {
  HWY_DYNAMIC_DISPATCH(PoolRowAny)(op, geometry, depth, plane, y, row);
}

}  // namespace convserve::cpu
#endif
