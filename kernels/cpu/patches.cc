#include "kernels/cpu/patches.h"

#include <algorithm>
#include <cstring>

namespace convserve::cpu {
namespace {

// Shorter pixels are joined into one run for each row of the kernel, at the price of copying the
// runs that cross the border.
constexpr int64_t kLongRun = 128;

}  // namespace

PatchFinder::PatchFinder(const Geometry& geometry, int64_t pixel_bytes, int64_t groups,
                         std::byte border)
    : geometry_(geometry),
      pixel_bytes_(pixel_bytes),
      border_(border),
      run_taps_(groups == 1 && geometry.width.dilation == 1 && pixel_bytes < kLongRun
                    ? geometry.width.kernel
                    : 1),
      run_count_(geometry.height.kernel * geometry.width.kernel / run_taps_),
      tap_bytes_(run_taps_ * pixel_bytes / groups),
      run_bytes_(RoundUp(tap_bytes_, kWordBytes)),
      reach_(run_bytes_ + pixel_bytes - pixel_bytes / groups) {}

int64_t PatchFinder::fresh_bytes() const {
  const auto& [height, width] = geometry_;
  return pixel_bytes_ * std::min(height.stride, height.kernel) *
         std::min(width.stride, width.kernel);
}

// Where the runs are, a run of the border, and the copies.
int64_t PatchFinder::ScratchBytes(int64_t count) const {
  const bool copies = run_taps_ > 1 || run_bytes_ > tap_bytes_;
  const int64_t runs = count * run_count_;
  return RoundUp(runs * int64_t{sizeof(void*)} + (copies ? 1 + runs : 1) * reach_, kAlignment);
}

Patches PatchFinder::Find(const std::byte* input, int64_t samples, int64_t first, int64_t count,
                          std::byte* scratch) const {
  const auto [height, width] = geometry_;
  const int64_t pixel = pixel_bytes_;
  const int64_t taps = run_taps_;
  const int64_t last_safe = samples * height.image * width.image * pixel - reach_;
  auto** const runs = reinterpret_cast<const std::byte**>(scratch);
  std::byte* const border = scratch + count * run_count_ * sizeof(void*);
  std::fill_n(border, reach_, border_);
  std::byte* copy = border;

  // For a run that is not wholly inside the image, or whose end is not inside the input.
  const auto edge = [&](int64_t line_start, int64_t x) -> const std::byte* {
    if (x + taps <= 0 || x >= width.image) return border;
    const int64_t before = std::max<int64_t>(-x, 0);
    const int64_t inside = std::min(taps, width.image - x) - before;
    copy += reach_;
    std::memcpy(copy, border, reach_);
    std::memcpy(copy + before * pixel, input + line_start + (x + before) * pixel, inside * pixel);
    return copy;
  };

  for (int64_t done = 0; done < count;) {
    const int64_t column = (first + done) % width.positions;
    const int64_t line = (first + done) / width.positions;
    const int64_t part = std::min(count - done, width.positions - column);
    const std::byte** run = runs + done;
    for (int64_t i = 0; i < height.kernel; ++i) {
      const int64_t y = height.Start(line % height.positions) + i * height.dilation;
      for (int64_t j = 0; j < width.kernel; j += taps, run += count) {
        if (y < 0 || y >= height.image) {
          std::fill_n(run, part, border);
          continue;
        }
        const int64_t start = (line / height.positions * height.image + y) * width.image * pixel;
        const int64_t x = width.Start(column) + j * width.dilation;
        int64_t low = 0;
        int64_t high = part;
        for (; low < high && x + low * width.stride < 0; ++low) {
          run[low] = edge(start, x + low * width.stride);
        }
        for (; low < high; --high) {
          const int64_t last = x + (high - 1) * width.stride;
          if (last + taps <= width.image && start + last * pixel <= last_safe) break;
          run[high - 1] = edge(start, last);
        }
        for (int64_t p = low; p < high; ++p)
          run[p] = input + start + (x + p * width.stride) * pixel;
      }
    }
    done += part;
  }
  return {runs, count, run_count_, run_bytes_ / kWordBytes};
}

}  // namespace convserve::cpu
