#pragma once

// What nvcc provides, for a host compiler. The build includes this ahead of each .cu file.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <type_traits>

#include "tests/kernels/cuda/stand_in/threads.h"

#undef __global__
#undef __shared__
#undef __launch_bounds__
#define __global__ static
// Blocks run one at a time, so one copy serves them all, and AddressSanitizer guards its ends.
#define __shared__ static
#define __launch_bounds__(threads)

inline void __syncthreads() { convserve::stand_in::Barrier(); }

inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }

inline void __stwb(uint4* to, uint4 value) { *to = value; }

inline int32_t __dp4a(int32_t a, int32_t b, int32_t sum) {
  uint32_t total = sum;
  for (int shift = 0; shift < 32; shift += 8) {
    total += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  }
  return static_cast<int32_t>(total);
}

namespace convserve::stand_in {

// Queues `thread` for each thread of a grid. Pointers among `parameters` must be to device memory.
cudaError_t Launch(dim3 grid, dim3 block, cudaStream_t stream,
                   std::span<const std::byte> parameters, std::function<void()> thread);

}  // namespace convserve::stand_in

template <typename Kernel>
cudaError_t cudaLaunchKernel(void (*run)(Kernel), dim3 grid, dim3 block, void** arguments,
                             size_t /*shared_bytes*/, cudaStream_t stream) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4096);
  const Kernel kernel = *static_cast<Kernel*>(arguments[0]);
  // What lies in the padding could pass for a host pointer. It is cleared in a copy, because GCC 12
  // also clears numbers that follow a long array.
  Kernel scanned = kernel;
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&scanned);
#endif
  return convserve::stand_in::Launch(grid, block, stream, std::as_bytes(std::span(&scanned, 1)),
                                     [run, kernel] { run(kernel); });
}
