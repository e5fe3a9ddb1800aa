#include "kernels/cpu/integer_kernels.h"

#include <array>
#include <cstring>

#include "kernels/runtime/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace convserve::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<int32_t>;
using Vector = hn::Vec<Tag>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Tag()));

// Adds to each lane of `sum` the four products of x's unsigned bytes and w's signed ones.
template <bool kVnni>
HWY_INLINE Vector AddQuads(Vector sum, Vector x, Vector w) {
#if HWY_TARGET <= HWY_AVX3
  // Assembly, because Highway has no target for AVX-512 with VNNI alone.
  if constexpr (kVnni) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }
#endif
#if HWY_TARGET == HWY_SCALAR
  for (int shift = 0; shift < 32; shift += 8) {
    const int32_t product =
        static_cast<uint8_t>(x.raw >> shift) * static_cast<int8_t>(w.raw >> shift);
    sum.raw = static_cast<int32_t>(static_cast<uint32_t>(sum.raw) + product);
  }
  return sum;
#else
  // The even and the odd bytes, each widened to 16 bits, where a pair of products cannot saturate.
  const hn::Repartition<int16_t, Tag> words;
  const hn::Repartition<uint16_t, Tag> unsigned_words;
  const auto x_even = hn::And(hn::BitCast(words, x), hn::Set(words, 0xff));
  const auto x_odd = hn::BitCast(words, hn::ShiftRight<8>(hn::BitCast(unsigned_words, x)));
  const auto w_even = hn::ShiftRight<8>(hn::ShiftLeft<8>(hn::BitCast(words, w)));
  const auto w_odd = hn::ShiftRight<8>(hn::BitCast(words, w));
  Vector spare = hn::Zero(Tag());
  Vector products = hn::ReorderWidenMulAccumulate(Tag(), x_even, w_even, hn::Zero(Tag()), spare);
  products = hn::ReorderWidenMulAccumulate(Tag(), x_odd, w_odd, products, spare);
  return hn::Add(sum, hn::RearrangeToOddPlusEven(products, spare));
#endif
}

// As many patches by two vectors of filters as the registers hold.
constexpr int64_t kPatches = HWY_TARGET <= HWY_AVX3 ? kPatchBlock : kPatchBlock / 2;

template <bool kVnni>
HWY_INLINE void MultiplyBlock(const IntegerTile& tile, int64_t first_patch, const int8_t* weights,
                              uint32_t* sums, int64_t sums_stride) {
  const Tag tag;
  std::array<Vector, 2 * kPatches> block;
#pragma GCC unroll 16
  for (Vector& sum : block) sum = hn::Zero(tag);
  for (int64_t run = 0; run < tile.run_count; ++run) {
    const uint8_t* const* patches = tile.runs + run * kTilePatches + first_patch;
    for (int64_t term = 0; term < tile.run_terms; term += kTermBlock) {
      const Vector low = hn::LoadU(tag, reinterpret_cast<const int32_t*>(weights));
      const Vector high = hn::LoadU(tag, reinterpret_cast<const int32_t*>(weights) + kLanes);
      weights += kTermBlock * kFilterBlock;
#pragma GCC unroll 8
      for (int64_t p = 0; p < kPatches; ++p) {
        int32_t quad = 0;
        std::memcpy(&quad, patches[p] + term, sizeof(quad));
        block[2 * p] = AddQuads<kVnni>(block[2 * p], hn::Set(tag, quad), low);
        block[2 * p + 1] = AddQuads<kVnni>(block[2 * p + 1], hn::Set(tag, quad), high);
      }
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < 2 * kPatches; ++i) {
    hn::StoreU(block[i], tag,
               reinterpret_cast<int32_t*>(sums + i / 2 * sums_stride + i % 2 * kLanes));
  }
}

template <bool kVnni>
void MultiplyBlocks(const IntegerTile tile, const int8_t* weights) {
  const int64_t stride = RoundUp(tile.filters, kFilterBlock);
  const int64_t terms = tile.run_count * tile.run_terms;
  for (int64_t f = 0; f < tile.filters; f += 2 * kLanes) {
    const int64_t within = f % kFilterBlock;
    for (int64_t p = 0; p < tile.patch_count; p += kPatches) {
      MultiplyBlock<kVnni>(tile, p, weights + (f - within) * terms + within * kTermBlock,
                           tile.sums + p * stride + f, stride);
    }
  }
}

void Multiply(const IntegerTile& tile, const int8_t* weights) {
#if HWY_TARGET <= HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return MultiplyBlocks<true>(tile, weights);
#endif
  MultiplyBlocks<false>(tile, weights);
}

void Depthwise(const IntegerTile& whole, const int32_t* weights) {
  const IntegerTile tile = whole;
  const Tag tag;
  const hn::Rebind<uint8_t, Tag> bytes;
  const int64_t stride = RoundUp(tile.filters, kFilterBlock);
  for (int64_t first = 0; first < tile.patch_count; first += kPatchBlock) {
    for (int64_t f = 0; f < tile.filters; f += kLanes) {
      std::array<Vector, kPatchBlock> block;
#pragma GCC unroll 8
      for (Vector& sum : block) sum = hn::Zero(tag);
      for (int64_t run = 0; run < tile.run_count; ++run) {
        const Vector weight = hn::LoadU(tag, weights + run * tile.run_terms + f);
#pragma GCC unroll 8
        for (int64_t p = 0; p < kPatchBlock; ++p) {
          const auto x = hn::LoadU(bytes, tile.runs[run * kTilePatches + first + p] + f);
          block[p] = hn::Add(block[p], hn::Mul(hn::PromoteTo(tag, x), weight));
        }
      }
#pragma GCC unroll 8
      for (int64_t p = 0; p < kPatchBlock; ++p) {
        hn::StoreU(block[p], tag, reinterpret_cast<int32_t*>(tile.sums + (first + p) * stride + f));
      }
    }
  }
}

uint32_t SumPatch(const IntegerTile& tile, int64_t patch) {
  uint32_t sum = 0;
  for (int64_t run = 0; run < tile.run_count; ++run) {
    const uint8_t* bytes = tile.runs[run * kTilePatches + patch];
    for (int64_t t = 0; t < tile.run_bytes; ++t) sum += bytes[t];
  }
  return sum;
}

// Saturates. Clamping here lets the loop before stay in 32-bit lanes.
template <typename Output>
HWY_INLINE void StoreAs(const int32_t* values, int64_t count, Output* output) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const hn::Rebind<Output, Tag> narrow;
    if constexpr (std::is_same_v<Output, int32_t>) {
      hn::StoreU(hn::LoadU(Tag(), values + i), narrow, output + i);
    } else {
      hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(Tag(), values + i)), narrow, output + i);
    }
  }
  for (; i < count; ++i) output[i] = Convert<Output>(values[i]);
}

// The loops go over whole vectors, and the rounding is a template argument, so that they vectorise.
template <typename Output, Rounding kRounding>
void FinishAs(const IntegerTile tile, const IntegerEpilogue epilogue) {
  const int64_t filters = RoundUp(tile.filters, kLanes);
  for (int64_t p = 0; p < tile.patch_count; ++p) {
    uint32_t* HWY_RESTRICT sums = tile.sums + p * RoundUp(tile.filters, kFilterBlock);
    if (epilogue.weight_zero_points != nullptr) {
      const uint32_t patch = SumPatch(tile, p);
      for (int64_t f = 0; f < filters; ++f) sums[f] -= epilogue.weight_zero_points[f] * patch;
    }
#pragma GCC ivdep
    for (int64_t f = 0; f < filters; ++f) {
      sums[f] += epilogue.offsets[f];
      if constexpr (std::is_same_v<Output, int32_t>) {
        sums[f] += epilogue.biases[f];
      } else {
        sums[f] = Requantize<int32_t>(static_cast<int32_t>(sums[f]), epilogue.biases[f],
                                      epilogue.multipliers[f], kRounding, epilogue.zero_point);
      }
    }
    StoreAs(reinterpret_cast<const int32_t*>(sums), tile.filters,
            static_cast<Output*>(epilogue.output) + p * epilogue.output_stride);
  }
}

template <typename Output>
void FinishRounded(const IntegerTile& tile, const IntegerEpilogue& epilogue) {
  switch (epilogue.rounding) {
    case Rounding::kHalfEven: return FinishAs<Output, Rounding::kHalfEven>(tile, epilogue);
    case Rounding::kHalfUp: return FinishAs<Output, Rounding::kHalfUp>(tile, epilogue);
    case Rounding::kHalfAway: return FinishAs<Output, Rounding::kHalfAway>(tile, epilogue);
  }
}

void Finish(const IntegerTile& tile, const IntegerEpilogue& epilogue) {
  if (epilogue.dtype == DType::kInt8) return FinishRounded<int8_t>(tile, epilogue);
  if (epilogue.dtype == DType::kUInt8) return FinishRounded<uint8_t>(tile, epilogue);
  FinishAs<int32_t, Rounding::kHalfEven>(tile, epilogue);
}

}  // namespace convserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace convserve::cpu {

HWY_EXPORT(Multiply);
HWY_EXPORT(Depthwise);
HWY_EXPORT(Finish);

void MultiplyPatches(const IntegerTile& tile, const int8_t* weights) {
  HWY_DYNAMIC_DISPATCH(Multiply)(tile, weights);
}

void MultiplyDepthwise(const IntegerTile& tile, const int32_t* weights) {
  HWY_DYNAMIC_DISPATCH(Depthwise)(tile, weights);
}

void FinishSums(const IntegerTile& tile, const IntegerEpilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(Finish)(tile, epilogue);
}

}  // namespace convserve::cpu
#endif
