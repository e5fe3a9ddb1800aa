#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/cuda/pinned.h"
#include "kernels/runtime/backend.h"

namespace convserve::cuda {

// A CUDA stream on the calling thread's GPU, with the functions of `Stream` that need no op.
//
// Transfers of parts of `pinned` are direct. The rest pass through two pinned buffers, and only
// when both are full does one wait for the device.
class RawStream {
 public:
  explicit RawStream(int64_t staging_bytes, const PinnedHeap* pinned = nullptr);
  ~RawStream();

  cudaStream_t get() const { return stream_.get(); }

  void EndTransfers();
  void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to);
  void Download(const std::byte* from, std::span<const std::span<std::byte>> parts);
  void Fill(std::byte* to, int64_t bytes, std::byte value) const;
  void Wait();
  void Note(Mark mark) const;
  Duration Between(Mark from, Mark to) const;
  Replay Capture(const std::function<void()>& launch);

 private:
  template <typename Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;
  struct Event : Owned<cudaEvent_t> {
    Event() : Event(cudaEventDefault) {}
    explicit Event(unsigned flags);
  };

  struct Stage {
    Buffer memory;
    Event filled{cudaEventDisableTiming};  // follows its last copy, once the other is in use
    int64_t used = 0;
    // Where the downloads that land in it must go.
    std::vector<std::pair<const std::byte*, std::span<std::byte>>> downloads;

    // For when its copies have ended.
    void Empty();
  };

  // Pinned memory for at least one of `bytes`, and at most all.
  std::span<std::byte> Reserve(int64_t bytes);
  // Calls `direct(part, offset)` for each pinned part, and `staged(parts, offset)` for each run of
  // others.
  template <typename Byte, typename Direct, typename Staged>
  void Split(std::span<const std::span<Byte>> parts, const Direct& direct, const Staged& staged);
  void StageUpload(std::span<const std::span<const std::byte>> parts, std::byte* to);
  void StageDownload(const std::byte* from, std::span<const std::span<std::byte>> parts);

  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
  int64_t staging_bytes_;
  const PinnedHeap* pinned_;
  bool direct_open_ = false;  // whether the device may yet touch a caller's memory
  std::array<Stage, 2> stages_;
  size_t current_ = 0;
  std::array<Event, 3> marks_;
};

}  // namespace convserve::cuda
