#include "kernels/cpu/formulas.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/tensor/element.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/formulas.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace convserve::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "kernels/cpu/real-inl.h"
#include "kernels/ops/formulas-inl.h"

constexpr auto kLanes = kChains * kVectorLanes;

// A request's tensors are not in this core's cache. Fetching this many floats ahead took 10 to 27%
// off silu, tanh, mish and relu on 784 KiB.
constexpr int64_t kAhead = 512;

// `count` is a multiple of kLanes.
template <typename Function>
HWY_NOINLINE HWY_FLATTEN void MapVectors(Function function, const float* a, const float* b,
                                         int64_t count, float* result) {
  const FloatTag tag;
  for (int64_t i = 0; i < count; i += kLanes) {
    Real x;
    Real y;
#pragma GCC unroll 4
    for (int k = 0; k < kChains; ++k) {
      const int64_t at = i + k * kVectorLanes;
      __builtin_prefetch(a + at + kAhead);
      __builtin_prefetch(result + at + kAhead, 1);
      x.parts[k] = hn::LoadU(tag, a + at);
      y.parts[k] = hn::LoadU(tag, b + at);
    }
    const Real z = function(x, y);
#pragma GCC unroll 4
    for (int k = 0; k < kChains; ++k) hn::StoreU(z.parts[k], tag, result + i + k * kVectorLanes);
  }
}

// The tail takes the same instructions as the rest, so that a result never depends on its position.
template <typename Function>
void Map(Function function, const float* a, const float* b, int64_t count, float* result) {
  const int64_t body = count / kLanes * kLanes;
  MapVectors(function, a, b, body, result);
  if (body == count) return;
  std::array<float, kLanes> a_tail{};
  std::array<float, kLanes> b_tail{};
  std::copy(a + body, a + count, a_tail.begin());
  std::copy(b + body, b + count, b_tail.begin());
  MapVectors(function, a_tail.data(), b_tail.data(), kLanes, a_tail.data());
  std::copy_n(a_tail.begin(), count - body, result + body);
}

void ForwardAll(const ActivationFunction& function, const float* x, int64_t count, float* result) {
  VisitFormula(function, [&](auto formula) HWY_ATTR {
    Map([formula](Real value, Real /*unused*/) HWY_ATTR { return formula.Value(value); }, x, x,
        count, result);
  });
}

void BackwardAll(const ActivationFunction& function, bool from_output, const float* grad,
                 const float* at, int64_t count, float* result) {
  VisitFormula(function, [&](auto formula) HWY_ATTR {
    Map([=](Real g, Real x) HWY_ATTR { return Backward(formula, from_output, g, x); }, grad, at,
        count, result);
  });
}

}  // namespace convserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace convserve::cpu {

HWY_EXPORT(ForwardAll);
HWY_EXPORT(BackwardAll);

void Forward(const ActivationFunction& function, const float* x, int64_t count, float* result) {
  HWY_DYNAMIC_DISPATCH(ForwardAll)(function, x, count, result);
}

void Backward(const ActivationFunction& function, bool from_output, const float* grad,
              const float* at, int64_t count, float* result) {
  HWY_DYNAMIC_DISPATCH(BackwardAll)(function, from_output, grad, at, count, result);
}

}  // namespace convserve::cpu
#endif
