// The CUDA runtime's streams, events, transfers and graphs.

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/kernels/cuda/stand_in/gpu.h"

namespace convserve::stand_in {
namespace {

// Whether all that the work points to is still there.
bool IsWhole(const Locked& gpu, const Work& work) {
  const auto lives = [&](const Allocation& was) {
    const auto now = gpu->Find(was.bytes.data(), 0, was.gpu);
    return now && now->serial == was.serial;
  };
  return std::ranges::all_of(work.touches, lives) && !(work.plan && work.plan->expired());
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's are in camel case.
extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto create = [&](const Locked& gpu) {
    *stream = *gpu->streams.insert(new CUstream_st{current_gpu}).first;
    ++gpu->counts.live_objects;
    return cudaSuccess;
  };
  return Call(create, kAllocates);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Locked gpu;
  gpu->Finish(stream);
  gpu->streams.erase(stream);
  delete stream;
  --gpu->counts.live_objects;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call([&](const Locked& gpu) {
    if (stream == cudaStreamPerThread) return OutsideCapture("a wait");
    if (!gpu->streams.contains(stream)) return RejectStream();
    if (const cudaError_t status = OutsideCapture("a wait", stream)) return status;
    ++gpu->counts.waits;
    gpu->Finish(stream);
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const auto create = [&](const Locked& gpu) {
    *event = new CUevent_st{.timed = (flags & cudaEventDisableTiming) == 0};
    ++gpu->counts.live_objects;
    return cudaSuccess;
  };
  return Call(create, kAllocates);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  --Locked()->counts.live_objects;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call([&](const Locked& gpu) {
    if (!gpu->Owns(stream)) return RejectStream();
    if (const cudaError_t status = OutsideCapture("an event", stream)) return status;
    const auto time = std::make_shared<std::optional<double>>();
    stream->queue.push_back({[=] { *time = stream->microseconds; }, {}, 0});
    *event = {stream, stream->finished + stream->queue.size(), event->timed, time};
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call([&](const Locked& gpu) {
    if (const cudaError_t status = OutsideCapture("a wait", event->stream)) return status;
    ++gpu->counts.waits;
    if (event->stream != nullptr) gpu->Finish(event->stream, event->mark);
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t from, cudaEvent_t to) {
  return Call([&](const Locked& /*gpu*/) {
    if (!from->timed || !to->timed || from->stream == nullptr || from->stream != to->stream) {
      return Reject(cudaErrorInvalidResourceHandle, "the events were not timed on one stream");
    }
    if (!*from->microseconds || !*to->microseconds) return cudaErrorNotReady;
    *milliseconds = static_cast<float>((**to->microseconds - **from->microseconds) / 1000);
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Call([&](const Locked& gpu) {
    if (!gpu->Owns(stream)) return RejectStream();
    // CUDA allows this, but the graph would point into the staging memory.
    if (const cudaError_t status = OutsideCapture("a transfer", stream)) return status;
    const auto target =
        gpu->Find(to, bytes, kind == cudaMemcpyDeviceToHost ? kPinned : stream->gpu);
    const auto source =
        gpu->Find(from, bytes, kind == cudaMemcpyHostToDevice ? kPinned : stream->gpu);
    if (!target || !source) {
      return Reject(cudaErrorInvalidValue, "a transfer leaves its device or pinned allocation");
    }
    stream->queue.push_back({[=] { std::memcpy(to, from, bytes); }, {*target, *source}});
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return Call([&](const Locked& gpu) {
    if (!gpu->Owns(stream)) return RejectStream();
    const auto target = gpu->Find(to, bytes, stream->gpu);
    if (!target) return Reject(cudaErrorInvalidValue, "a fill leaves its allocation");
    return gpu->Launch(stream, {[=] { std::memset(to, value, bytes); }, {*target}});
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Call([&](const Locked& gpu) {
    if (!gpu->Owns(stream)) return RejectStream();
    if (const cudaError_t status = OutsideCapture("a second capture", stream)) return status;
    if (mode != cudaStreamCaptureModeThreadLocal) {
      return Reject(cudaErrorInvalidValue, "only thread-local capture is stood in for");
    }
    stream->capture = CUstream_st::Capture{};
    captured_stream = stream;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Locked lock;
  if (captured_stream != stream) return cudaErrorStreamCaptureWrongThread;
  captured_stream = nullptr;
  CUstream_st::Capture capture = *std::exchange(stream->capture, std::nullopt);
  return Call([&](const Locked& gpu) {
    if (capture.broken) return cudaErrorStreamCaptureInvalidated;
    *graph = new CUgraph_st{std::move(capture.work)};
    ++gpu->counts.live_objects;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  --Locked()->counts.live_objects;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {  // NOLINT: CUDA's type
  const auto create = [&](const Locked& gpu) {
    const Replays replays = gpu->machine.replays;
    if (replays == Replays::kRefused) return cudaErrorNotSupported;
    std::vector<Work> work = graph->work;
    if (replays == Replays::kWithoutTheFirstLaunch) work.erase(work.begin());
    if (replays == Replays::kEmpty) work.clear();
    *executable = new CUgraphExec_st{{std::move(work)}};
    ++gpu->counts.live_objects;
    return cudaSuccess;
  };
  return Call(create, kAllocates);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const Locked gpu;
  gpu->BreakCaptures();
  delete executable;
  --gpu->counts.live_objects;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return Call([&](const Locked& gpu) {
    if (!gpu->Owns(stream)) return RejectStream();
    if (const cudaError_t status = OutsideCapture("a replay", stream)) return status;
    for (const Work& work : executable->work) {
      gpu->poisoned = gpu->poisoned || !IsWhole(gpu, work);
      if (gpu->poisoned) return Reject(cudaErrorIllegalAddress, "a graph points to what has gone");
      stream->queue.push_back(work);
    }
    ++gpu->counts.launches;
    ++gpu->counts.replays;
    return cudaSuccess;
  });
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace convserve::stand_in
