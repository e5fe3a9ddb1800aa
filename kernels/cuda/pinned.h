#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "kernels/runtime/arena.h"
#include "kernels/runtime/backend.h"

namespace convserve::cuda {

// Host memory that the card reads and writes by itself.
Buffer AllocatePinned(int64_t bytes);

// One block of such memory, lent out in parts. Pinning takes milliseconds and freeing waits for the
// device, so neither can be done for each call. Thread-safe.
class PinnedHeap : public std::enable_shared_from_this<PinnedHeap> {
 public:
  explicit PinnedHeap(int64_t bytes);

  // Null if no gap is large enough. The buffer keeps the heap alive.
  Buffer Take(int64_t bytes);

  bool Holds(const std::byte* address) const;

 private:
  const Buffer block_;
  const int64_t bytes_;
  std::mutex mutex_;
  ArenaLayout layout_{0};
};

}  // namespace convserve::cuda
