// The calls to the CUDA runtime for devices, memory and kernels; streams.cc has the rest of those
// that the back end makes. Any other fails to link.

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <utility>

#include "tests/kernels/cuda/stand_in/device.h"
#include "tests/kernels/cuda/stand_in/gpu.h"

namespace convserve::stand_in {
namespace {

constexpr std::align_val_t kAligned{256};
constexpr uint32_t kMostBlocks = (uint32_t{1} << 31) - 1;

cudaError_t Allocate(void** memory, size_t size, int where) {
  const auto allocate = [&](const Locked& gpu) {
    if (const cudaError_t status = OutsideCapture("an allocation")) return status;
    const auto charge = static_cast<int64_t>(where == kPinned ? 0 : size);
    if (gpu->allocated_bytes + charge > gpu->machine.memory_bytes) return cudaErrorMemoryAllocation;
    gpu->allocated_bytes += charge;
    *memory = ::operator new(size, kAligned);
    std::memset(*memory, 0xff, charge);
    const Allocation allocation{
        {static_cast<std::byte*>(*memory), size}, where, gpu->counts.allocations};
    gpu->allocations[allocation.bytes.data()] = allocation;
    SetOffLimits(allocation, true);
    ++gpu->counts.allocations;
    ++gpu->counts.live_objects;
    return cudaSuccess;
  };
  return Call(allocate, kAllocates);
}

cudaError_t Free(void* memory, bool pinned) {
  const Locked gpu;
  const auto found = gpu->allocations.find(static_cast<std::byte*>(memory));
  if (found == gpu->allocations.end() || (found->second.gpu == kPinned) != pinned) {
    return Reject(cudaErrorInvalidValue, "freeing what was not allocated so");
  }
  gpu->BreakCaptures();
  gpu->FinishAll();
  if (!pinned) gpu->allocated_bytes -= std::ssize(found->second.bytes);
  gpu->allocations.erase(found);
  ::operator delete(memory, kAligned);
  --gpu->counts.live_objects;
  return cudaSuccess;
}

// Only AddressSanitizer can tell the host's memory from a number that looks like an address.
bool IsHostMemory([[maybe_unused]] void* word) {
#ifdef __SANITIZE_ADDRESS__
  if (reinterpret_cast<uintptr_t>(word) >> 46 != 1) return false;
  std::array<char, 1> name{};
  void* start = nullptr;
  size_t size = 0;
  const std::string_view kind = __asan_locate_address(word, name.data(), 1, &start, &size);
  return kind == "stack" || (kind == "heap" && word >= start &&
                             static_cast<char*>(word) < static_cast<char*>(start) + size);
#else
  return false;
#endif
}

}  // namespace

cudaError_t Launch(dim3 grid, dim3 block, cudaStream_t stream,
                   std::span<const std::byte> parameters, std::function<void()> thread) {
  const auto launch = [&](const Locked& gpu) {
    if (!gpu->Owns(stream)) return RejectStream();
    if (grid.x < 1 || grid.x > kMostBlocks || block.x < 1 || block.x > kMostThreads ||
        grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1) {
      return Reject(cudaErrorInvalidConfiguration, "a grid is empty, too large or not flat");
    }
    Work work{[=, thread = std::move(thread)] { RunGrid(grid.x, block.x, thread); }};
    for (size_t at = 0; at + sizeof(void*) <= parameters.size(); at += sizeof(void*)) {
      void* word = nullptr;
      std::memcpy(&word, &parameters[at], sizeof(word));
      if (const auto allocation = gpu->Find(word, 1, current_gpu)) {
        work.touches.push_back(*allocation);
      } else if (gpu->Find(word, 1, kPinned) || IsHostMemory(word)) {
        return Reject(cudaErrorInvalidValue, "a kernel was given a host pointer");
      }
    }
    return gpu->Launch(stream, std::move(work));
  };
  return Call(launch, kAllocates);  // The first launch of a kernel loads it.
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's are in camel case.
extern "C" {

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorInsufficientDriver: return "the driver is insufficient for the runtime";
    default: return "refused by the stand-in";
  }
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = Locked()->machine.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return Call([&](const Locked& gpu) {
    *count = gpu->machine.gpus;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  return Call([&](const Locked& gpu) {
    if (index < 0 || index >= gpu->machine.gpus) return cudaErrorInvalidDevice;
    *properties = {};
    std::ranges::copy("stand-in for a GPU", properties->name);
    properties->totalGlobalMem = gpu->machine.memory_bytes;
    properties->major = gpu->machine.architecture / 10;
    properties->minor = gpu->machine.architecture % 10;
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int index) {
  return Call([&](const Locked& gpu) {
    if (index < 0 || index >= gpu->machine.gpus) return cudaErrorInvalidDevice;
    current_gpu = index;
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** memory, size_t size) { return Allocate(memory, size, current_gpu); }
cudaError_t cudaMallocHost(void** memory, size_t size) { return Allocate(memory, size, kPinned); }
cudaError_t cudaFree(void* memory) { return Free(memory, false); }
cudaError_t cudaFreeHost(void* memory) { return Free(memory, true); }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace convserve::stand_in
