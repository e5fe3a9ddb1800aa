#include "kernels/cuda/pinned.h"

#include <functional>

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/status.h"

namespace convserve::cuda {

Buffer AllocatePinned(int64_t bytes) {
  void* memory = nullptr;
  Check(cudaMallocHost(&memory, bytes), "allocating pinned memory");
  return {static_cast<std::byte*>(memory), [](std::byte* freed) {
            const auto lock = LockOutCaptures();
            cudaFreeHost(freed);
          }};
}

PinnedHeap::PinnedHeap(int64_t bytes)
    : block_(bytes > 0 ? AllocatePinned(bytes) : nullptr), bytes_(bytes) {}

Buffer PinnedHeap::Take(int64_t bytes) {
  bytes = RoundUp(bytes, kAlignment);
  std::unique_lock lock(mutex_);
  const int64_t offset = layout_.Take(bytes);
  if (offset + bytes > bytes_) {
    layout_.Give(offset, bytes);
    return nullptr;
  }
  lock.unlock();
  return {block_.get() + offset, [heap = shared_from_this(), offset, bytes](std::byte* /*part*/) {
            const std::lock_guard held(heap->mutex_);
            heap->layout_.Give(offset, bytes);
          }};
}

bool PinnedHeap::Holds(const std::byte* address) const {
  return !std::less()(address, block_.get()) && std::less()(address, block_.get() + bytes_);
}

}  // namespace convserve::cuda
