#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/patches.h"
#include "kernels/cpu/threads.h"
#include "kernels/runtime/step.h"

namespace convserve::cpu {

// For Threads: a core multiplies about four words in the time that it writes a byte.
inline double CostOf(int64_t rows, int64_t weights) {
  return static_cast<double>(rows) * weights / 4;
}

// Cuts a product into chunks of rows, each of which meets all the panels while it is in the cache.
// If the chunks are too few for the threads, the panels are shared out too.
class Tiling {
 public:
  // A chunk has at most `most_rows`, and if it can a multiple of `block`.
  Tiling(int64_t rows, int64_t most_rows, int64_t block, int64_t panels, int threads)
      : rows_(rows), block_(block), panels_(panels), blocks_(DivideUp(rows, block)) {
    constexpr int64_t kLeastBlocks = 8;  // for reading the panels to be a small part of the time
    chunks_ = DivideUp(blocks_, std::max<int64_t>(most_rows / block, 1));
    const int64_t even = RoundUp(chunks_, threads);
    if (blocks_ >= even * kLeastBlocks || (panels < threads && blocks_ >= even)) chunks_ = even;
    if (chunks_ % threads != 0 && chunks_ < 8 * threads)
      parts_ = std::min<int64_t>(threads, panels);
  }

  // Calls `visit(first row, rows, first panel, panels, thread)` for each tile.
  template <typename Visit>
  void Run(Threads threads, double cost, const Visit& visit) const {
    const int64_t tiles = chunks_ * parts_;
    threads.Split(tiles, cost / tiles, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t chunk = tile % chunks_;
        const int64_t part = tile / chunks_;
        const int64_t row = blocks_ * chunk / chunks_ * block_;
        const int64_t last = std::min(blocks_ * (chunk + 1) / chunks_ * block_, rows_);
        const int64_t panel = panels_ * part / parts_;
        visit(row, last - row, panel, panels_ * (part + 1) / parts_ - panel, thread);
      }
    });
  }

 private:
  int64_t rows_;
  int64_t block_;
  int64_t panels_;
  int64_t blocks_;
  int64_t chunks_ = 1;
  int64_t parts_ = 1;
};

// The most patches to multiply at once. They should stay in the second-level cache, or in the first
// if all the weights fit beside them.
inline int64_t MostPatches(const PatchFinder& finder, int64_t weight_bytes, int64_t block) {
  const bool light = weight_bytes <= 96 << 10;
  const int64_t fitting = (light ? 16 << 10 : 192 << 10) / finder.fresh_bytes();
  const int64_t by_scratch = (1 << 20) / finder.ScratchBytes(1);
  const int64_t most =
      std::min({std::max(fitting, (light ? 4 : 9) * block), by_scratch, kMostPatches});
  return std::max<int64_t>(most / block, 1) * block;
}

}  // namespace convserve::cpu
