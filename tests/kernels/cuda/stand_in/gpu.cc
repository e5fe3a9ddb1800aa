#include "tests/kernels/cuda/stand_in/gpu.h"

#include <sanitizer/asan_interface.h>

#include <string>
#include <utility>

namespace convserve::stand_in {
namespace {

std::recursive_mutex mutex;
Gpu the_gpu;

}  // namespace

Locked::Locked() : lock_(mutex) {}

Gpu* Locked::operator->() const { return &the_gpu; }

cudaError_t Gpu::Enter(bool allocates) {
  if (machine.driver_version < CUDART_VERSION / 1000 * 1000) return cudaErrorInsufficientDriver;
  if (machine.gpus == 0) return cudaErrorNoDevice;
  if (fault && (allocates || fault == Fault::kPoisonedContext) && calls_before_fault-- == 0) {
    ++counts.faults;
    if (std::exchange(fault, std::nullopt) == Fault::kOutOfMemory) return cudaErrorMemoryAllocation;
    poisoned = true;
  }
  return poisoned ? cudaErrorIllegalAddress : cudaSuccess;
}

std::optional<Allocation> Gpu::Find(const void* start, size_t bytes, int gpu) const {
  const auto after = allocations.upper_bound(static_cast<const std::byte*>(start));
  if (after == allocations.begin()) return std::nullopt;
  const Allocation& found = std::prev(after)->second;
  const size_t offset = static_cast<const std::byte*>(start) - found.bytes.data();
  if (found.gpu != gpu || offset + bytes > found.bytes.size()) return std::nullopt;
  return found;
}

bool Gpu::Owns(cudaStream_t stream) const {
  return streams.contains(stream) && stream->gpu == current_gpu;
}

cudaError_t Gpu::Launch(cudaStream_t stream, Work work) {
  if (!stream->capture) {
    stream->queue.push_back(std::move(work));
    ++counts.launches;
    return cudaSuccess;
  }
  stream->capture->work.push_back(std::move(work));
  return stream->capture->broken ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

void Gpu::BreakCaptures() const {
  for (cudaStream_t stream : streams) {
    if (stream->capture)
      stream->capture->broken = Reject(true, "a device-wide wait broke a capture");
  }
}

void Gpu::Finish(cudaStream_t stream, size_t mark) const {
  for (; !stream->queue.empty() && stream->finished < mark; ++stream->finished) {
    const Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (poisoned) continue;
    for (const Allocation& allocation : work.touches) SetOffLimits(allocation, false);
    stream->microseconds += work.microseconds;
    work.run();
    for (const Allocation& allocation : work.touches) SetOffLimits(allocation, true);
  }
}

void Gpu::FinishAll() const {
  for (cudaStream_t stream : streams) Finish(stream);
}

cudaError_t RejectStream() {
  return Reject(cudaErrorInvalidResourceHandle, "the stream is not one of this thread's GPU");
}

cudaError_t OutsideCapture(std::string_view what, cudaStream_t stream) {
  for (cudaStream_t suspect : {captured_stream, stream}) {
    if (suspect == nullptr || !suspect->capture) continue;
    suspect->capture->broken = true;
    return Reject(cudaErrorStreamCaptureUnsupported, std::string(what) + " during a capture");
  }
  return cudaSuccess;
}

void SetOffLimits(const Allocation& allocation, bool off_limits) {
  if (allocation.gpu == kPinned) return;
  ASAN_UNPOISON_MEMORY_REGION(allocation.bytes.data(), allocation.bytes.size());
  if (off_limits) ASAN_POISON_MEMORY_REGION(allocation.bytes.data(), allocation.bytes.size());
}

void Install(const Machine& machine) {
  const Locked gpu;
  gpu->FinishAll();
  gpu->machine = machine;
  gpu->fault.reset();
  gpu->poisoned = false;
  gpu->plan_observer = nullptr;
  gpu->convolution_observer = nullptr;
  current_gpu = 0;
  last_error = cudaSuccess;
}

void Inject(Fault fault, int64_t calls) {
  const Locked gpu;
  gpu->fault = fault;
  gpu->calls_before_fault = calls;
}

Counts CountsSoFar() { return Locked()->counts; }

void ObservePlans(std::function<void(const PlannedGraph&)> observer) {
  Locked()->plan_observer = std::move(observer);
}

void ObserveConvolutions(std::function<void(const Operand&, const Operand&)> observer) {
  Locked()->convolution_observer = std::move(observer);
}

}  // namespace convserve::stand_in
