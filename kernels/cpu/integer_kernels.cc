#include "kernels/cpu/integer_kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "kernels/runtime/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace convserve::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "kernels/cpu/product-inl.h"

using Tag = hn::ScalableTag<int32_t>;
using Vector = hn::Vec<Tag>;
using FloatTag = hn::ScalableTag<float>;

#if HWY_TARGET != HWY_SCALAR
struct Pairs {
  using Tag = hn::ScalableTag<int32_t>;
  HWY_INLINE static void Add(Vector& sum, Vector x, Vector w) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    Vector products;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(products.raw)
                 : "v"(x.raw), "v"(w.raw));
#else
    const hn::Repartition<int16_t, Tag> halves;
    Vector spare = hn::Zero(Tag());
    const Vector products = hn::ReorderWidenMulAccumulate(
        Tag(), hn::BitCast(halves, x), hn::BitCast(halves, w), hn::Zero(Tag()), spare);
    sum = hn::Add(sum, hn::RearrangeToOddPlusEven(products, spare));
#endif
  }
};
#endif

#if HWY_TARGET <= HWY_AVX3
struct Quads {
  using Tag = hn::ScalableTag<int32_t>;
  // Assembly, because Highway has no target for AVX-512 with VNNI alone.
  HWY_INLINE static void Add(Vector& sum, Vector x, Vector w) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
  }
};
bool HasQuads() { return __builtin_cpu_supports("avx512vnni"); }
#elif HWY_TARGET == HWY_SCALAR
// It lets any machine test all that surrounds VNNI.
struct Quads {
  using Tag = hn::ScalableTag<int32_t>;
  HWY_INLINE static void Add(Vector& sum, Vector x, Vector w) {
    for (int shift = 0; shift < 32; shift += 8) {
      sum = hn::Add(
          sum, Vector(static_cast<uint8_t>(x.raw >> shift) * static_cast<int8_t>(w.raw >> shift)));
    }
  }
};
bool HasQuads() { return true; }
using Pairs = Quads;
#else
using Quads = Pairs;
bool HasQuads() { return false; }
#endif

void Multiply(const Patches& patches, const std::byte* panels, int64_t filters, int32_t* sums) {
  for (int64_t f = 0; f < filters; f += kPanelFilters) {
    const std::byte* panel = panels + f * patches.words() * kWordBytes;
    const int64_t vectors = DivideUp(std::min(kPanelFilters, filters - f), kLanes);
    const ToMemory<Tag, kFiltersAtOnce> finish{sums + f};
    if (HasQuads()) {
      MultiplyPanel<Quads>(patches, panel, vectors, finish);
    } else {
      MultiplyPanel<Pairs>(patches, panel, vectors, finish);
    }
  }
}

// An int8 is its bits as a uint8 with the top one flipped, less 128.
template <typename To>
HWY_INLINE void CentreAs(DType dtype, const std::byte* from, int64_t count, int32_t zero_point,
                         To* HWY_RESTRICT to) {
  const uint8_t flip = dtype == DType::kInt8 ? 0x80 : 0;
  const auto* bytes = reinterpret_cast<const uint8_t*>(from);
  const int32_t centre = zero_point + flip;
  for (int64_t i = 0; i < count; ++i)
    to[i] = static_cast<To>(static_cast<uint8_t>(bytes[i] ^ flip) - centre);
}

void CentreShorts(DType dtype, const std::byte* from, int64_t count, int32_t zero_point,
                  int16_t* to) {
  CentreAs(dtype, from, count, zero_point, to);
}

void CentreFloats(DType dtype, const std::byte* from, int64_t count, int32_t zero_point,
                  float* to) {
  CentreAs(dtype, from, count, zero_point, to);
}

HWY_INLINE Vector Load(const int32_t* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE Vector Load(const float* from) {
  return hn::ConvertTo(Tag(), hn::LoadU(FloatTag(), from));
}

// Rounds the exact sum once, even if it is past 32 bits: each half of it is exact in a float.
HWY_INLINE hn::Vec<FloatTag> SumAsFloats(Vector a, Vector b) {
  const Vector mask = hn::Set(Tag(), 0xffff);
  const Vector high = hn::Add(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b));
  const Vector low = hn::Add(hn::And(a, mask), hn::And(b, mask));
  return hn::MulAdd(hn::ConvertTo(FloatTag(), high), hn::Set(FloatTag(), 0x1p16F),
                    hn::ConvertTo(FloatTag(), low));
}

// The rounding of Requantize.
HWY_INLINE Vector Round(hn::Vec<FloatTag> product, Rounding rounding) {
  const FloatTag tag;
  const auto scaled = hn::Min(hn::Max(product, hn::Set(tag, -512)), hn::Set(tag, 512));
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const auto nearest = [&](hn::Vec<FloatTag> x) HWY_ATTR {
    const auto rounder = hn::Set(tag, 0x1.8p23F);
    return hn::Sub(hn::BitCast(Tag(), hn::Add(x, rounder)), hn::BitCast(Tag(), rounder));
  };
  if (rounding == Rounding::kHalfEven) return nearest(scaled);
  const auto half = hn::Set(tag, 0.5F);
  const auto step = rounding == Rounding::kHalfUp ? half : hn::CopySign(half, scaled);
  const auto tie = hn::Eq(hn::Abs(hn::Sub(scaled, hn::Round(scaled))), half);
  return nearest(hn::IfThenElse(tie, hn::Add(scaled, step), scaled));
}

// For the filters that do not fill a vector.
template <typename Output, typename Sum>
void FinishFilter(const Sum* sums, int64_t stride, int64_t pixels, int64_t f,
                  const IntegerEpilogue& to) {
  for (int64_t p = 0; p < pixels; ++p) {
    uint32_t sum =
        static_cast<uint32_t>(static_cast<int32_t>(sums[p * stride + f])) + to.offsets[f];
    if (to.patch_sums != nullptr)
      sum -= static_cast<uint32_t>(to.weight_zero_points[f]) * to.patch_sums[p];
    Output& output = reinterpret_cast<Output*>(to.output)[p * to.output_stride + f];
    if constexpr (std::is_same_v<Output, int32_t>) {
      output = static_cast<int32_t>(sum + to.biases[f]);
    } else {
      output = Requantize<Output>(static_cast<int32_t>(sum), to.biases[f], to.multipliers[f],
                                  to.rounding, to.zero_point);
    }
  }
}

// With `kUsual`, the loop has no choices left in it.
template <typename Output, bool kUsual, typename Sum>
void FinishVectors(const Sum* sums, int64_t stride, int64_t pixels, int64_t filters,
                   const IntegerEpilogue to) {
  const hn::Rebind<Output, Tag> narrow;
  auto* output = reinterpret_cast<Output*>(to.output);
  for (int64_t p = 0; p < pixels; ++p, sums += stride, output += to.output_stride) {
#pragma GCC unroll 2
    for (int64_t f = 0; f < filters; f += kLanes) {
      const Vector bias = Load(to.biases + f);
      Vector sum = hn::Add(Load(sums + f), Load(to.offsets + f));
      if (!kUsual && to.patch_sums != nullptr) {
        sum = hn::Sub(sum,
                      hn::Mul(Load(to.weight_zero_points + f), hn::Set(Tag(), to.patch_sums[p])));
      }
      if constexpr (std::is_same_v<Output, int32_t>) {
        hn::StoreU(hn::Add(sum, bias), narrow, output + f);
      } else {
        const auto real =
            kUsual ? hn::ConvertTo(FloatTag(), hn::Add(sum, bias)) : SumAsFloats(sum, bias);
        sum = Round(hn::Mul(real, hn::LoadU(FloatTag(), to.multipliers + f)),
                    kUsual ? Rounding::kHalfEven : to.rounding);
        hn::StoreU(hn::DemoteTo(narrow, hn::Add(sum, hn::Set(Tag(), to.zero_point))), narrow,
                   output + f);
      }
    }
  }
}

template <typename Output, typename Sum>
void FinishAs(const Sum* sums, int64_t stride, int64_t pixels, int64_t filters,
              const IntegerEpilogue& to) {
  const int64_t whole = kLanes == 1 ? 0 : filters / kLanes * kLanes;
  const bool usual =
      !to.large_bias && to.patch_sums == nullptr && to.rounding == Rounding::kHalfEven;
  (usual ? FinishVectors<Output, true, Sum> : FinishVectors<Output, false, Sum>)(sums, stride,
                                                                                 pixels, whole, to);
  for (int64_t f = whole; f < filters; ++f) FinishFilter<Output>(sums, stride, pixels, f, to);
}

template <typename Sum>
void FinishAny(const Sum* sums, int64_t stride, int64_t pixels, int64_t filters,
               const IntegerEpilogue& to) {
  if (to.dtype == DType::kInt8) return FinishAs<int8_t>(sums, stride, pixels, filters, to);
  if (to.dtype == DType::kUInt8) return FinishAs<uint8_t>(sums, stride, pixels, filters, to);
  FinishAs<int32_t>(sums, stride, pixels, filters, to);
}

void FinishIntegers(const int32_t* sums, int64_t stride, int64_t pixels, int64_t filters,
                    const IntegerEpilogue& to) {
  FinishAny(sums, stride, pixels, filters, to);
}

void FinishFloats(const float* sums, int64_t stride, int64_t pixels, int64_t filters,
                  const IntegerEpilogue& to) {
  FinishAny(sums, stride, pixels, filters, to);
}

}  // namespace convserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace convserve::cpu {

HWY_EXPORT(HasQuads);
HWY_EXPORT(Multiply);
HWY_EXPORT(CentreShorts);
HWY_EXPORT(CentreFloats);
HWY_EXPORT(FinishIntegers);
HWY_EXPORT(FinishFloats);

bool MultipliesBytes() { return HWY_DYNAMIC_DISPATCH(HasQuads)(); }

void MultiplyIntegers(const Patches& patches, const std::byte* panels, int64_t filters,
                      int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(Multiply)(patches, panels, filters, sums);
}

void Centre(DType dtype, const std::byte* from, int64_t count, int32_t zero_point, int16_t* to) {
  HWY_DYNAMIC_DISPATCH(CentreShorts)(dtype, from, count, zero_point, to);
}

void Centre(DType dtype, const std::byte* from, int64_t count, int32_t zero_point, float* to) {
  HWY_DYNAMIC_DISPATCH(CentreFloats)(dtype, from, count, zero_point, to);
}

void FinishSums(const int32_t* sums, int64_t stride, int64_t pixels, int64_t filters,
                const IntegerEpilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(FinishIntegers)(sums, stride, pixels, filters, epilogue);
}

void FinishSums(const float* sums, int64_t stride, int64_t pixels, int64_t filters,
                const IntegerEpilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(FinishFloats)(sums, stride, pixels, filters, epilogue);
}

}  // namespace convserve::cpu
#endif
