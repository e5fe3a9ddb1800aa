#include "kernels/runtime/backend.h"

#include <new>

namespace convserve {

Buffer AllocateHost(int64_t bytes) {
  // glibc cannot fit an aligned block into the hole that one of the same size has left, so the heap
  // would grow with each. Small blocks stay exact, for AddressSanitizer to guard.
  if (bytes >= 64 << 10) {
    size_t space = bytes + kAlignment;
    void* start = ::operator new(space);
    const std::shared_ptr<void> whole(start, [](void* memory) { ::operator delete(memory); });
    return {whole, static_cast<std::byte*>(std::align(kAlignment, bytes, start, space))};
  }
  constexpr std::align_val_t kAligned{kAlignment};
  return {static_cast<std::byte*>(::operator new(bytes, kAligned)),
          [](std::byte* memory) { ::operator delete(memory, kAligned); }};
}

}  // namespace convserve
