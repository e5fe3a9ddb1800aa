#pragma once

// Every call to the CUDA runtime is in runtime.cc, except the launch in device/launch.cuh.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "kernels/runtime/backend.h"

namespace convserve::cuda {

// Makes GPU `index` the calling thread's, or says why it cannot be used.
Device OpenDevice(int index);

// As OpenDevice, for a GPU that has been opened.
void UseDevice(int index);

// On the calling thread's GPU. Freeing it waits for the work that is queued.
Buffer AllocateDevice(int64_t bytes);

// A stream on the calling thread's GPU. Its transfers are Backend's. They alternate between two
// pinned buffers, so that the host copies one while the other crosses the bus.
class Stream {
 public:
  explicit Stream(int64_t staging_bytes);
  ~Stream();

  cudaStream_t get() const { return stream_.get(); }

  void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to);
  void Download(const std::byte* from, std::span<const std::span<std::byte>> parts);
  void Synchronize() const;

 private:
  template <typename Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

  struct Stage {
    Owned<void*> memory{nullptr, cudaFreeHost};
    Owned<cudaEvent_t> copied{nullptr, cudaEventDestroy};

    // Waits for the last copy to or from it.
    std::byte* Wait() const;
  };

  void Copy(const Stage& stage, void* to, const void* from, int64_t bytes,
            cudaMemcpyKind kind) const;

  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
  int64_t staging_bytes_;
  std::array<Stage, 2> stages_;
  size_t uploads_ = 0;
};

}  // namespace convserve::cuda
