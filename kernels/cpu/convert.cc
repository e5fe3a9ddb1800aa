#include "kernels/cpu/convert.h"

#include "kernels/tensor/element.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convert.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace convserve::cpu::HWY_NAMESPACE {

// The compiler vectorises the plain loop, except for float16. Highway's float16 conversions are
// exact only where they are single instructions.
template <typename To, typename From>
void ConvertAll(const From* HWY_RESTRICT from, int64_t count, To* HWY_RESTRICT to) {
  int64_t i = 0;
#if HWY_TARGET <= HWY_AVX2
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  if constexpr (std::is_same_v<From, Float16>) {
    for (; i + lanes <= count; i += lanes) {
      const auto halves = hn::LoadU(narrow, reinterpret_cast<const hwy::float16_t*>(from + i));
      hn::StoreU(hn::PromoteTo(wide, halves), wide, to + i);
    }
  } else if constexpr (std::is_same_v<To, Float16>) {
    for (; i + lanes <= count; i += lanes) {
      const auto halves = hn::DemoteTo(narrow, hn::LoadU(wide, from + i));
      hn::StoreU(halves, narrow, reinterpret_cast<hwy::float16_t*>(to + i));
    }
  }
#endif
  for (; i < count; ++i) to[i] = Convert<To>(from[i]);
}

void WidenAll(DType dtype, const std::byte* from, int64_t count, float* to) {
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    ConvertAll(reinterpret_cast<const T*>(from), count, to);
  });
}

void NarrowAll(const float* from, int64_t count, DType dtype, std::byte* to) {
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    ConvertAll(from, count, reinterpret_cast<T*>(to));
  });
}

}  // namespace convserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace convserve::cpu {

HWY_EXPORT(WidenAll);
HWY_EXPORT(NarrowAll);

void Widen(DType dtype, const std::byte* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(WidenAll)(dtype, from, count, to);
}

void Narrow(const float* from, int64_t count, DType dtype, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(NarrowAll)(from, count, dtype, to);
}

}  // namespace convserve::cpu
#endif
