#include "kernels/cpu/float_kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "kernels/runtime/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/float_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace convserve::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "kernels/cpu/product-inl.h"

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

struct Floats {
  using Tag = hn::ScalableTag<float>;
  HWY_INLINE static void Add(Vector& sum, Vector x, Vector w) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#else
    sum = hn::MulAdd(x, w, sum);
#endif
  }
};

HWY_INLINE Vector Load(const float* from) { return hn::LoadU(Tag(), from); }

HWY_INLINE Vector Clamp(Vector x, float lowest, float highest) {
  const Vector low = hn::Set(Tag(), lowest);
  const Vector high = hn::Set(Tag(), highest);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(high, hn::Max(low, x));  // NaN, second, passes.
#else
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

HWY_INLINE void Finish(const Epilogue& to, int64_t pixel, int64_t filter, Vector sum) {
  const int64_t at = pixel * to.stride + filter;
  sum = hn::Add(sum, Load(to.bias + filter));
  if (to.residual != nullptr) sum = hn::Add(sum, Load(to.residual + at));
  hn::StoreU(Clamp(sum, to.low, to.high), Tag(), to.output + at);
}

// For a pixel's `count` filters, which need not fill their last vector.
void FinishRagged(const Epilogue& to, int64_t pixel, const float* sums, int64_t count) {
  int64_t f = 0;
  for (; f + kLanes <= count; f += kLanes) Finish(to, pixel, f, Load(sums + f));
  for (const int64_t at = pixel * to.stride; f < count; ++f) {
    float sum = sums[f] + to.bias[f];
    if (to.residual != nullptr) sum += to.residual[at + f];
    sum = sum < to.low ? to.low : sum;
    to.output[at + f] = sum > to.high ? to.high : sum;
  }
}

PanelShape ShapeOfPanels() { return {kLanes, kPanelFilters, kBlockPatches}; }

struct ToEpilogue {
  Epilogue to;
  HWY_INLINE void Fetch(int64_t pixel, int vector) const {
    const int64_t at = pixel * to.stride + vector * kLanes;
    __builtin_prefetch(to.output + at, 1);
    if (to.residual != nullptr) __builtin_prefetch(to.residual + at);
  }
  HWY_INLINE void operator()(int64_t pixel, int vector, Vector sum) const {
    Finish(to, pixel, vector * kLanes, sum);
  }
};

void MultiplyPlain(const Patches& patches, const float* panel, int64_t filters, float* sums) {
  MultiplyPanel<Floats>(patches, reinterpret_cast<const std::byte*>(panel),
                        DivideUp(filters, kLanes), ToMemory<Tag, kPanelFilters>{sums});
}

// Takes a panel in slices that stay near the core, and adds them up in the output.
void MultiplyInSlices(const Patches& patches, const float* panel, int64_t filters,
                      const Epilogue& whole) {
  constexpr int64_t kSliceWords = 320;  // 20 KiB with AVX2
  static constexpr std::array<float, kPanelFilters> kNoBias{};
  const int64_t parts = DivideUp(patches.run_words, kSliceWords);
  const int64_t words = DivideUp(patches.run_words, parts);
  const int64_t runs = parts > 1 ? 1 : kSliceWords / words;
  Epilogue to{whole.bias, whole.residual, whole.output, whole.stride};
  for (int64_t run = 0; run < patches.run_count; run += runs) {
    for (int64_t word = 0; word < patches.run_words; word += words) {
      const Patches slice{patches.runs + run * patches.count, patches.count,
                          std::min(runs, patches.run_count - run),
                          std::min(words, patches.run_words - word),
                          patches.offset + word * kWordBytes};
      if (run + runs >= patches.run_count && word + words >= patches.run_words) {
        to.low = whole.low;
        to.high = whole.high;
      }
      MultiplyPanel<Floats>(slice, reinterpret_cast<const std::byte*>(panel), filters / kLanes,
                            ToEpilogue{to});
      panel += slice.words() * filters;
      to.bias = kNoBias.data();
      to.residual = to.output;
    }
  }
}

void MultiplyAll(const Patches& patches, const float* panels, int64_t filters,
                 const Epilogue& whole) {
  for (int64_t first = 0; first < filters; first += kPanelFilters) {
    const float* panel = panels + first * patches.words();
    const int64_t count = std::min(kPanelFilters, filters - first);
    const Epilogue to = whole.At(0, first);
    if (count % kLanes == 0) {
      MultiplyInSlices(patches, panel, count, to);
      continue;
    }
    std::array<float, kMostPatches * kPanelFilters> sums;
    MultiplyPlain(patches, panel, count, sums.data());
    for (int64_t p = 0; p < patches.count; ++p)
      FinishRagged(to, p, &sums[p * kPanelFilters], count);
  }
}

// The part of the kernel that some pixels have inside the image.
struct Taps {
  const float* image;    // at the first such tap of the first pixel
  const float* weights;  // at that tap
  Extent count;
  Extent image_step;
  Extent weight_step;
  int64_t pixel_step;
};

template <int kPixels, int kVectors>
HWY_INLINE void ConvolvePixels(const Taps& taps, int64_t x, int64_t channel, const Epilogue& to) {
  Vector sums[kPixels * kVectors];  // NOLINT(*-c-arrays): std::array drops its attributes.
#pragma GCC unroll 12
  for (Vector& sum : sums) sum = hn::Zero(Tag());
  for (int64_t i = 0; i < taps.count.height; ++i) {
    const float* image = taps.image + i * taps.image_step.height + channel;
    const float* weights = taps.weights + i * taps.weight_step.height + channel;
    for (int64_t j = taps.count.width; j > 0; --j) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vector weight = Load(weights + v * kLanes);
#pragma GCC unroll 6
        for (int p = 0; p < kPixels; ++p) {
          Vector& sum = sums[p * kVectors + v];
          sum = hn::MulAdd(Load(image + p * taps.pixel_step + v * kLanes), weight, sum);
        }
      }
      image += taps.image_step.width;
      weights += taps.weight_step.width;
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kPixels * kVectors; ++i) {
    Finish(to, x + i / kVectors, channel + i % kVectors * kLanes, sums[i]);
  }
}

// The last vector overlaps the one before, and writes some outputs again.
template <int kPixels, int kVectors>
HWY_NOINLINE void ConvolveChannels(const Taps taps, int64_t x, int64_t c, int64_t end,
                                   const Epilogue to) {
  for (; c + kVectors * kLanes <= end; c += kVectors * kLanes)
    ConvolvePixels<kPixels, kVectors>(taps, x, c, to);
  for (; c < end; c += kLanes) ConvolvePixels<kPixels, 1>(taps, x, std::min(c, end - kLanes), to);
}

void ConvolveSome(const Geometry& geometry, int64_t channels, const float* image, int64_t y,
                  const float* weights, int64_t begin, int64_t end, const Epilogue& to) {
  const auto [height, width] = geometry;
  const int64_t top = height.TapsBelow(y, 0);
  const int64_t rows = height.TapsBelow(y, height.image) - top;
  const int64_t line = width.image * channels;
  Taps taps{.image_step = {height.dilation * line, width.dilation * channels},
            .weight_step = {width.kernel * channels, channels},
            .pixel_step = width.stride * channels};
  for (int64_t x = 0; x < width.positions;) {
    const int64_t left = width.TapsBelow(x, 0);
    taps.count = {rows, width.TapsBelow(x, width.image) - left};
    if (taps.count.height > 0 && taps.count.width > 0) {
      taps.image = image + (height.Start(y) + top * height.dilation) * line +
                   (width.Start(x) + left * width.dilation) * channels;
      taps.weights = weights + (top * width.kernel + left) * channels;
    } else {
      taps.count.height = 0;
    }
    constexpr int kPixels = 3;
    const int64_t last = x + kPixels - 1;
    if (left == 0 && last < width.positions && width.Start(last) + width.span() <= width.image) {
      ConvolveChannels<kPixels, 4>(taps, x, begin, end, to);
      x += kPixels;
    } else {
      ConvolveChannels<1, 8>(taps, x++, begin, end, to);
    }
  }
}

// A few channels at a time, so that their weights and windows stay in the first-level cache.
void ConvolveDepthwise(const Geometry& geometry, int64_t channels, const float* image, int64_t y,
                       const float* weights, const Epilogue& to) {
  const int64_t taps = geometry.height.kernel * geometry.width.kernel;
  const int64_t each = RoundUp(DivideUp(2048, taps), 8 * kLanes);
  for (int64_t c = 0; c < channels; c += each) {
    ConvolveSome(geometry, channels, image, y, weights, c, std::min(c + each, channels), to);
  }
}

// One axis of Winograd's transforms. `get(i)` gives a point, and `put(i, value)` takes one.
template <int kM, typename Get, typename Put>
HWY_INLINE void Spread(const Get& get, const Put& put) {
  if constexpr (kM == 2) {
    const Vector d1 = get(1);
    const Vector d2 = get(2);
    put(0, hn::Sub(get(0), d2));
    put(1, hn::Add(d2, d1));
    put(2, hn::Sub(d2, d1));
    put(3, hn::Sub(get(3), d1));
  } else {
    const auto plus = [](Vector x, float factor, Vector y)
                          HWY_ATTR { return hn::MulAdd(hn::Set(Tag(), factor), y, x); };
    constexpr float kA = kNearPoint;
    constexpr float kB = kFarPoint;
    const Vector d1 = get(1);
    const Vector d2 = get(2);
    const Vector d3 = get(3);
    const Vector d4 = get(4);
    const Vector near_even = plus(d4, -kB * kB, d2);
    const Vector near_odd = plus(d3, -kB * kB, d1);
    const Vector far_even = plus(d4, -kA * kA, d2);
    const Vector far_odd = plus(d3, -kA * kA, d1);
    put(0, plus(near_even, -kA * kA, plus(d2, -kB * kB, get(0))));
    put(1, plus(near_even, kA, near_odd));
    put(2, plus(near_even, -kA, near_odd));
    put(3, plus(far_even, kB, far_odd));
    put(4, plus(far_even, -kB, far_odd));
    put(5, plus(plus(get(5), -kB * kB, d3), -kA * kA, near_odd));
  }
}

template <int kM, typename Get, typename Put>
HWY_INLINE void Gather(const Get& get, const Put& put) {
  const Vector near_sum = hn::Add(get(1), get(2));
  const Vector near_difference = hn::Sub(get(1), get(2));
  if constexpr (kM == 2) {
    put(0, hn::Add(get(0), near_sum));
    put(1, hn::Add(near_difference, get(3)));
  } else {
    const auto blend = [](float a, Vector x, float b, Vector y) HWY_ATTR {
      return hn::MulAdd(hn::Set(Tag(), a), x, hn::Mul(hn::Set(Tag(), b), y));
    };
    constexpr float kA = kNearPoint;
    constexpr float kB = kFarPoint;
    const Vector far_sum = hn::Add(get(3), get(4));
    const Vector far_difference = hn::Sub(get(3), get(4));
    put(0, hn::Add(get(0), hn::Add(near_sum, far_sum)));
    put(1, blend(kA, near_difference, kB, far_difference));
    put(2, blend(kA * kA, near_sum, kB * kB, far_sum));
    put(3, hn::Add(blend(kA * kA * kA, near_difference, kB * kB * kB, far_difference), get(5)));
  }
}

template <int kM>
void SpreadTile(const float* const* pixels, int64_t channels, float* to, int64_t stride) {
  constexpr int kSide = kM + 2;
  HWY_ALIGN std::array<float, kSide * kSide * kLanes> half;
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t c = std::min(next, channels - kLanes);
    for (int x = 0; x < kSide; ++x) {
      Spread<kM>([&](int y) HWY_ATTR { return Load(pixels[y * kSide + x] + c); },
                 [&](int y, Vector v)
                     HWY_ATTR { hn::Store(v, Tag(), &half[(y * kSide + x) * kLanes]); });
    }
    for (int y = 0; y < kSide; ++y) {
      Spread<kM>([&](int x) HWY_ATTR { return Load(&half[(y * kSide + x) * kLanes]); },
                 [&](int x, Vector v)
                     HWY_ATTR { hn::StoreU(v, Tag(), to + (y * kSide + x) * stride + c); });
    }
  }
}

template <int kM, typename Put>
HWY_INLINE void GatherVector(const float* points, int64_t stride, Extent size, const Put& put) {
  constexpr int kSide = kM + 2;
  HWY_ALIGN std::array<float, kM * kSide * kLanes> half;
#pragma GCC unroll 6
  for (int x = 0; x < kSide; ++x) {
    Gather<kM>([&](int y) HWY_ATTR { return Load(points + (y * kSide + x) * stride); },
               [&](int y, Vector v)
                   HWY_ATTR { hn::Store(v, Tag(), &half[(y * kSide + x) * kLanes]); });
  }
  for (int y = 0; y < size.height; ++y) {
    Gather<kM>([&](int x) HWY_ATTR { return Load(&half[(y * kSide + x) * kLanes]); },
               [&](int x, Vector v) HWY_ATTR {
                 if (x < size.width) put(y, x, v);
               });
  }
}

template <int kM>
void GatherTile(const float* points, int64_t stride, int64_t filters, Extent size, int64_t line,
                const Epilogue to) {
  int64_t f = 0;
  for (; f + kLanes <= filters; f += kLanes) {
    GatherVector<kM>(points + f, stride, size,
                     [&](int y, int x, Vector sum) HWY_ATTR { Finish(to, y * line + x, f, sum); });
  }
  if (f == filters) return;
  GatherVector<kM>(points + f, stride, size, [&](int y, int x, Vector sum) HWY_ATTR {
    std::array<float, kLanes> sums;
    hn::StoreU(sum, Tag(), sums.data());
    FinishRagged(to.At(0, f), y * line + x, sums.data(), filters - f);
  });
}

void SpreadAny(int m, const float* const* pixels, int64_t channels, float* to, int64_t stride) {
  (m == 2 ? SpreadTile<2> : SpreadTile<4>)(pixels, channels, to, stride);
}

void GatherAny(int m, const float* points, int64_t stride, int64_t filters, Extent size,
               int64_t line, const Epilogue& to) {
  (m == 2 ? GatherTile<2> : GatherTile<4>)(points, stride, filters, size, line, to);
}

}  // namespace convserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace convserve::cpu {

HWY_EXPORT(ShapeOfPanels);
HWY_EXPORT(MultiplyAll);
HWY_EXPORT(MultiplyPlain);
HWY_EXPORT(ConvolveDepthwise);
HWY_EXPORT(SpreadAny);
HWY_EXPORT(GatherAny);

PanelShape Panels() { return HWY_DYNAMIC_DISPATCH(ShapeOfPanels)(); }

void Multiply(const Patches& patches, const float* panels, int64_t filters,
              const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(MultiplyAll)(patches, panels, filters, epilogue);
}

void MultiplyOnePanel(const Patches& patches, const float* panel, int64_t filters, float* sums) {
  HWY_DYNAMIC_DISPATCH(MultiplyPlain)(patches, panel, filters, sums);
}

void ConvolveRow(const Geometry& geometry, int64_t channels, const float* image, int64_t y,
                 const float* weights, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(ConvolveDepthwise)(geometry, channels, image, y, weights, epilogue);
}

void TransformInput(int m, const float* const* pixels, int64_t channels, float* to,
                    int64_t stride) {
  HWY_DYNAMIC_DISPATCH(SpreadAny)(m, pixels, channels, to, stride);
}

void TransformOutput(int m, const float* points, int64_t stride, int64_t filters, Extent size,
                     int64_t line, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(GatherAny)(m, points, stride, filters, size, line, epilogue);
}

}  // namespace convserve::cpu
#endif
