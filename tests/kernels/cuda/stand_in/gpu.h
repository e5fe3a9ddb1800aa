#pragma once

// The state behind the stand-ins for the runtime and for cuDNN.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "tests/kernels/cuda/stand_in/machine.h"

namespace convserve::stand_in {

inline constexpr int kPinned = -1;

struct Allocation {
  std::span<std::byte> bytes;
  int gpu;         // or kPinned
  int64_t serial;  // tells it from a later one at the same address
};

struct Work {
  std::function<void()> run;
  std::vector<Allocation> touches;
  double microseconds = 1;
  std::optional<std::weak_ptr<const void>> plan = std::nullopt;
};

}  // namespace convserve::stand_in

// CUDA's handles point to these, which its headers leave undefined.
struct CUstream_st {
  int gpu;
  std::deque<convserve::stand_in::Work> queue;
  size_t finished = 0;
  double microseconds = 0;

  struct Capture {
    std::vector<convserve::stand_in::Work> work;
    bool broken = false;
  };
  std::optional<Capture> capture = std::nullopt;
};

struct CUgraph_st {
  std::vector<convserve::stand_in::Work> work;
};

struct CUgraphExec_st : CUgraph_st {};
struct CUevent_st {
  cudaStream_t stream = nullptr;
  size_t mark = 0;  // the work that had been queued when it was recorded
  bool timed = false;
  std::shared_ptr<std::optional<double>> microseconds = nullptr;  // set when its stream reaches it
};

namespace convserve::stand_in {

struct Gpu {
  Machine machine;
  Counts counts;
  std::optional<Fault> fault;
  int64_t calls_before_fault = 0;
  bool poisoned = false;
  int64_t allocated_bytes = 0;
  std::map<const std::byte*, Allocation> allocations;
  std::set<cudaStream_t> streams;
  std::function<void(const PlannedGraph&)> plan_observer;
  std::function<void(const Operand&, const Operand&)> convolution_observer;

  // Starts a call, and gives the error that it must fail with, if any.
  cudaError_t Enter(bool allocates);

  // The allocation on `gpu` that holds all of these bytes.
  std::optional<Allocation> Find(const void* start, size_t bytes, int gpu) const;

  // Whether the calling thread may queue work on `stream`.
  bool Owns(cudaStream_t stream) const;

  // Queues a kernel or an engine, or captures it.
  cudaError_t Launch(cudaStream_t stream, Work work);

  // For a call that may wait for the whole device.
  void BreakCaptures() const;

  // Runs the stream's work up to `mark`, or drops it if the context is poisoned.
  void Finish(cudaStream_t stream, size_t mark = SIZE_MAX) const;
  void FinishAll() const;
};

// Locks the one Gpu for as long as it lives.
class Locked {
 public:
  Locked();
  Gpu* operator->() const;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

// CUDA keeps these for each thread.
inline thread_local int current_gpu = 0;
inline thread_local cudaError_t last_error = cudaSuccess;
inline thread_local cudaStream_t captured_stream = nullptr;

// Explains a misuse on stderr, and returns `status`.
template <typename Status>
Status Reject(Status status, std::string_view reason) {
  std::fprintf(stderr, "stand-in: %.*s\n", static_cast<int>(reason.size()), reason.data());
  return status;
}

// Runs `body(gpu)` unless a fault strikes first, and keeps its error as CUDA does.
template <typename Body>
cudaError_t Call(const Body& body, bool allocates = false) {
  const Locked gpu;
  cudaError_t status = gpu->Enter(allocates);
  if (status == cudaSuccess) status = body(gpu);
  if (status != cudaSuccess) last_error = status;
  return status;
}
inline constexpr bool kAllocates = true;

cudaError_t RejectStream();

// Refuses `what`, and breaks the capture, if this thread or `stream` is capturing.
cudaError_t OutsideCapture(std::string_view what, cudaStream_t stream = nullptr);

// Under AddressSanitizer, makes device memory an error to touch, or allows it again.
void SetOffLimits(const Allocation& allocation, bool off_limits);

}  // namespace convserve::stand_in
