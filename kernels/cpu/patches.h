#pragma once

// A convolution is a matrix product of patches, one for each output pixel, and filters. Patches are
// not gathered: each is a few runs of a channels-last input, which are read where they lie.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/ops/geometry.h"
#include "kernels/runtime/step.h"

namespace convserve::cpu {

// The kernels multiply words of this size: a float, two int16 or four int8.
inline constexpr int64_t kWordBytes = 4;
// At once. It is a multiple of every CPU's block of them.
inline constexpr int64_t kMostPatches = 216;

// Some patches, as the left side of a product.
struct Patches {
  const std::byte* const* runs;  // [run][patch]
  int64_t count;
  int64_t run_count;
  int64_t run_words;
  int64_t offset = 0;  // bytes, added to each run

  int64_t words() const { return run_count * run_words; }
};

// How this CPU's kernels want the right side, as product-inl.h describes.
struct PanelShape {
  int64_t lanes;
  int64_t filters;
  int64_t block_patches;  // A multiple of this many patches suits them best.

  // Where a filter's first word is among the panels, and how far apart its words are.
  std::pair<int64_t, int64_t> Place(int64_t all_filters, int64_t words, int64_t filter) const {
    const int64_t first = filter - filter % filters;
    return {first * words + filter - first, std::min(filters, RoundUp(all_filters - first, lanes))};
  }
};

class PatchFinder {
 public:
  // Each group reads `pixel_bytes / groups` of a pixel, in runs that are rounded up to
  // a word. The border is made of `border`.
  PatchFinder(const Geometry& geometry, int64_t pixel_bytes, int64_t groups, std::byte border);

  int64_t sample_patches() const { return geometry_.height.positions * geometry_.width.positions; }
  int64_t run_count() const { return run_count_; }
  // Of a run's bytes, those that hold taps, and those that are read. The rest must meet zeros.
  int64_t tap_bytes() const { return tap_bytes_; }
  int64_t run_bytes() const { return run_bytes_; }
  int64_t words() const { return run_count_ * run_bytes_ / kWordBytes; }
  // About how much more of the input each further patch reads.
  int64_t fresh_bytes() const;
  int64_t ScratchBytes(int64_t count) const;

  // Those of group 0. For another, add its place in a pixel to `offset`.
  Patches Find(const std::byte* input, int64_t samples, int64_t first, int64_t count,
               std::byte* scratch) const;

 private:
  Geometry geometry_;
  int64_t pixel_bytes_;
  std::byte border_;
  int64_t run_taps_;  // a row of the kernel, or 1
  int64_t run_count_;
  int64_t tap_bytes_;
  int64_t run_bytes_;
  int64_t reach_;  // the most that any group reads past the start of a run
};

}  // namespace convserve::cpu
