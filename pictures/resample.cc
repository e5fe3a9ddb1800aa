#include "pictures/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

namespace convserve::pictures {
namespace {

// Weights are fixed-point numbers. With this many bits of fraction, a sum of levels fits 32.
constexpr int kBits = 22;
constexpr int32_t kHalf = 1 << (kBits - 1);

uint8_t Level(int32_t sum) { return std::clamp(sum >> kBits, 0, 255); }

// The cubic is Keys's, with a of -0.5.
double Weigh(Filter filter, double distance) {
  if (filter == Filter::kBilinear) return std::max(1 - distance, 0.0);
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

// The pixels along one axis that each wanted one is made of. All have as many, with zeros to spare.
class Taps {
 public:
  Taps(int64_t size, Span span, Filter filter) : firsts_(span.count) {
    const double step = static_cast<double>(size) / static_cast<double>(span.scaled);
    const double widening = std::max(step, 1.0);
    const double reach = widening * (filter == Filter::kBilinear ? 1 : 2);
    count_ = std::min<int64_t>(std::ceil(2 * reach), size);
    weights_.reserve(span.count * count_);
    std::vector<double> exact(count_);
    for (int64_t i = 0; i < span.count; ++i) {
      const double centre = (static_cast<double>(span.first + i) + 0.5) * step;
      firsts_[i] = std::clamp<int64_t>(std::floor(centre - reach + 0.5), 0, size - count_);
      for (int64_t tap = 0; tap < count_; ++tap) {
        const double middle = static_cast<double>(firsts_[i] + tap) + 0.5;
        exact[tap] = Weigh(filter, std::abs(middle - centre) / widening);
      }
      const double sum = std::accumulate(exact.begin(), exact.end(), 0.0);
      for (const double weight : exact)
        weights_.push_back(std::lround(weight / sum * (1 << kBits)));
    }
  }

  int64_t size() const { return std::ssize(firsts_); }
  int64_t first(int64_t i) const { return firsts_[i]; }
  int64_t reach() const { return firsts_.back() + count_ - firsts_.front(); }
  std::span<const int32_t> weights(int64_t i) const {
    return std::span(weights_).subspan(i * count_, count_);
  }

 private:
  int64_t count_;
  std::vector<int64_t> firsts_;
  std::vector<int32_t> weights_;
};

// The choice among clones is made before TSan has started.
#if defined(__x86_64__) && !defined(_GLIBCXX_TSAN)
#define CONVSERVE_WIDE_VECTORS [[gnu::target_clones("avx2", "default")]]
#else
#define CONVSERVE_WIDE_VECTORS
#endif

// Each line of `to` is a weighted sum of lines of `from`, which begins at line taps.first(0).
CONVSERVE_WIDE_VECTORS void MixLines(const uint8_t* from, int64_t from_stride, const Taps& taps,
                                     int64_t length, uint8_t* to, int64_t to_stride) {
  constexpr int64_t kRun = 1024;
  std::array<int32_t, kRun> sums;
  for (int64_t i = 0; i < taps.size(); ++i) {
    for (int64_t start = 0; start < length; start += kRun) {
      const int64_t run = std::min(kRun, length - start);
      const uint8_t* line = from + (taps.first(i) - taps.first(0)) * from_stride + start;
      std::fill_n(sums.begin(), run, kHalf);
      for (const int32_t weight : taps.weights(i)) {
        for (int64_t k = 0; k < run; ++k) sums[k] += weight * line[k];
        line += from_stride;
      }
      uint8_t* result = to + i * to_stride + start;
      for (int64_t k = 0; k < run; ++k) result[k] = Level(sums[k]);
    }
  }
}

// The same within one line, whose `from` is pixel taps.first(0), for the pixels from `i` on.
template <int64_t kChannels>
void MixColumnsFrom(int64_t i, const uint8_t* from, const Taps& taps, uint8_t* to) {
  for (to += i * kChannels; i < taps.size(); ++i) {
    std::array<int32_t, kChannels> sums;
    sums.fill(kHalf);
    const uint8_t* pixel = from + (taps.first(i) - taps.first(0)) * kChannels;
    for (const int32_t weight : taps.weights(i)) {
      for (int32_t& sum : sums) sum += weight * *pixel++;
    }
    for (const int32_t sum : sums) *to++ = Level(sum);
  }
}

void MixGrayColumns(const uint8_t* from, const Taps& taps, uint8_t* to) {
  MixColumnsFrom<1>(0, from, taps, to);
}

// A pixel is one vector, whose fourth lane is the next pixel's red. So the last few go the plain
// way.
CONVSERVE_WIDE_VECTORS void MixColourColumns(const uint8_t* from, const Taps& taps,
                                             uint8_t* __restrict to) {
  using Sums = int32_t __attribute__((vector_size(16)));
  using Bytes = uint8_t __attribute__((vector_size(16)));
  const int64_t last = taps.first(taps.size() - 1);
  int64_t i = 0;
  for (; taps.first(i) < last; ++i) {
    Sums sums = Sums{} + kHalf;
    const uint8_t* pixel = from + (taps.first(i) - taps.first(0)) * 3;
    for (const int32_t weight : taps.weights(i)) {
      int32_t word = 0;
      std::memcpy(&word, pixel, sizeof(word));
      sums += weight * (((Sums{} + word) >> Sums{0, 8, 16, 24}) & 255);
      pixel += 3;
    }
    sums >>= kBits;
    sums = sums < 0 ? 0 : sums;
    const auto levels = reinterpret_cast<Bytes>(sums > 255 ? 255 : sums);
    const auto packed = __builtin_shufflevector(levels, levels, 0, 4, 8, 12);
    std::memcpy(to + 3 * i, &packed, sizeof(packed));
  }
  MixColumnsFrom<3>(i, from, taps, to);
}

// The order decides the rounding. This is Pillow 13's; before that, columns nearly always came
// first.
bool RowsFirst(Size size, Span rows, Span columns) {
  const int64_t fewer_rows = size.height - rows.scaled;
  return fewer_rows > 0 && fewer_rows > 2 * (size.width - columns.scaled);
}

// The most pixels along an axis that the wanted ones are made of.
int64_t Reach(int64_t size, Span span) {
  return std::min(size, (span.count + 5) * size / span.scaled + 5);
}

}  // namespace

void Resample(const Picture& picture, Span rows, Span columns, Filter filter, uint8_t* to,
              int64_t stride) {
  const Taps down(picture.size.height, rows, filter);
  const Taps across(picture.size.width, columns, filter);
  const auto mix_columns = picture.channels == 1 ? MixGrayColumns : MixColourColumns;
  const int64_t from_stride = picture.size.width * picture.channels;
  const uint8_t* from =
      &picture.pixels[down.first(0) * from_stride + across.first(0) * picture.channels];
  if (RowsFirst(picture.size, rows, columns)) {
    const int64_t length = across.reach() * picture.channels;
    std::vector<uint8_t> between(rows.count * length);
    MixLines(from, from_stride, down, length, between.data(), length);
    for (int64_t y = 0; y < rows.count; ++y)
      mix_columns(&between[y * length], across, to + y * stride);
    return;
  }
  const int64_t length = columns.count * picture.channels;
  std::vector<uint8_t> between(down.reach() * length);
  for (int64_t y = 0; y < down.reach(); ++y)
    mix_columns(from + y * from_stride, across, &between[y * length]);
  MixLines(between.data(), length, down, length, to, stride);
}

int64_t ResampleBytes(Size size, Span rows, Span columns) {
  constexpr int64_t kTapBytes = 64;
  const int64_t between = RowsFirst(size, rows, columns) ? rows.count * Reach(size.width, columns)
                                                         : Reach(size.height, rows) * columns.count;
  return between * 3 + (size.height + size.width + rows.count + columns.count) * kTapBytes;
}

}  // namespace convserve::pictures
