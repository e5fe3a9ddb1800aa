#include "kernels/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/status.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {
namespace {

// An upload starts in parts, so that the host copies one while another crosses the bus.
constexpr int64_t kUploadBytes = int64_t{2} << 20;

// Hands out the bytes of `parts` in order, as though they were one array.
template <typename Byte>
class Joined {
 public:
  explicit Joined(std::span<const std::span<Byte>> parts) : parts_(parts) {
    for (const auto part : parts) size_ += std::ssize(part);
  }

  int64_t size() const { return size_; }

  // Calls `visit(run, offset)` for each run of the next `count` bytes.
  template <typename Visitor>
  void Take(size_t count, const Visitor& visit) {
    for (size_t offset = 0; offset < count;) {
      while (rest_.empty()) rest_ = parts_[next_++];
      const auto run = rest_.first(std::min(rest_.size(), count - offset));
      visit(run, offset);
      rest_ = rest_.subspan(run.size());
      offset += run.size();
    }
  }

 private:
  std::span<const std::span<Byte>> parts_;
  std::span<Byte> rest_;
  size_t next_ = 0;
  int64_t size_ = 0;
};

constexpr const char* kStarting = "starting a transfer";

}  // namespace

RawStream::Event::Event(unsigned flags) : Owned<cudaEvent_t>(nullptr, cudaEventDestroy) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  reset(event);
}

RawStream::RawStream(int64_t staging_bytes, const PinnedHeap* pinned)
    : staging_bytes_(staging_bytes), pinned_(pinned) {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_.reset(stream);
  for (Stage& stage : stages_) stage.memory = AllocatePinned(staging_bytes);
}

RawStream::~RawStream() { cudaStreamSynchronize(get()); }

void RawStream::Stage::Empty() {
  for (const auto& [from, to] : downloads) std::memcpy(to.data(), from, to.size());
  downloads.clear();
  used = 0;
}

std::span<std::byte> RawStream::Reserve(int64_t bytes) {
  if (stages_[current_].used == staging_bytes_) {
    Check(cudaEventRecord(stages_[current_].filled.get(), get()), kStarting);
    current_ = 1 - current_;
    if (Stage& next = stages_[current_]; next.used > 0) {
      Check(cudaEventSynchronize(next.filled.get()), "finishing a transfer");
      next.Empty();
    }
  }
  Stage& stage = stages_[current_];
  const std::span reserved(stage.memory.get() + stage.used,
                           std::min(bytes, staging_bytes_ - stage.used));
  stage.used = std::min(RoundUp(stage.used + bytes, kAlignment), staging_bytes_);
  return reserved;
}

void RawStream::EndTransfers() {
  for (Stage& stage : stages_) stage.downloads.clear();
  // This fails only on a device that is lost, which the next call will find.
  if (std::exchange(direct_open_, false)) cudaStreamSynchronize(get());
}

template <typename Byte, typename Direct, typename Staged>
void RawStream::Split(std::span<const std::span<Byte>> parts, const Direct& direct,
                      const Staged& staged) {
  const auto is_pinned = [&](std::span<Byte> part) {
    return pinned_ != nullptr && pinned_->Holds(part.data());
  };
  for (int64_t offset = 0; !parts.empty();) {
    const size_t others = std::ranges::find_if(parts, is_pinned) - parts.begin();
    const auto run = parts.first(std::max<size_t>(others, 1));
    if (others > 0) {
      staged(run, offset);
    } else {
      direct_open_ = true;
      Check(direct(run[0], offset), kStarting);
    }
    offset += Joined(run).size();
    parts = parts.subspan(run.size());
  }
}

void RawStream::Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) {
  Split(
      parts,
      [&](auto part, int64_t at) {
        return cudaMemcpyAsync(to + at, part.data(), part.size(), cudaMemcpyHostToDevice, get());
      },
      [&](auto run, int64_t at) { StageUpload(run, to + at); });
}

void RawStream::Download(const std::byte* from, std::span<const std::span<std::byte>> parts) {
  Split(
      parts,
      [&](auto part, int64_t at) {
        return cudaMemcpyAsync(part.data(), from + at, part.size(), cudaMemcpyDeviceToHost, get());
      },
      [&](auto run, int64_t at) { StageDownload(from + at, run); });
}

void RawStream::StageUpload(std::span<const std::span<const std::byte>> parts, std::byte* to) {
  Joined source(parts);
  for (int64_t done = 0; done < source.size();) {
    const std::span staged = Reserve(std::min(kUploadBytes, source.size() - done));
    source.Take(staged.size(),
                [&](auto run, size_t at) { std::memcpy(&staged[at], run.data(), run.size()); });
    Check(cudaMemcpyAsync(to + done, staged.data(), staged.size(), cudaMemcpyHostToDevice, get()),
          kStarting);
    done += std::ssize(staged);
  }
}

void RawStream::StageDownload(const std::byte* from, std::span<const std::span<std::byte>> parts) {
  Joined target(parts);
  for (int64_t done = 0; done < target.size();) {
    const std::span staged = Reserve(target.size() - done);
    Check(cudaMemcpyAsync(staged.data(), from + done, staged.size(), cudaMemcpyDeviceToHost, get()),
          kStarting);
    target.Take(staged.size(), [&](auto run, size_t at) {
      stages_[current_].downloads.emplace_back(&staged[at], run);
    });
    done += std::ssize(staged);
  }
}

void RawStream::Fill(std::byte* to, int64_t bytes, std::byte value) const {
  Check(cudaMemsetAsync(to, static_cast<int>(value), bytes, get()), "filling memory");
}

void RawStream::Wait() {
  Check(cudaStreamSynchronize(get()), "finishing its work");
  direct_open_ = false;
  for (Stage& stage : stages_) stage.Empty();
}

void RawStream::Note(Mark mark) const {
  Check(cudaEventRecord(marks_[static_cast<size_t>(mark)].get(), get()), "noting the time");
}

Duration RawStream::Between(Mark from, Mark to) const {
  float milliseconds = 0;
  Check(cudaEventElapsedTime(&milliseconds, marks_[static_cast<size_t>(from)].get(),
                             marks_[static_cast<size_t>(to)].get()),
        "reading the time");
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

Replay RawStream::Capture(const std::function<void()>& launch) {
  constexpr const char* kCapturing = "capturing a graph";
  cudaGraph_t captured = nullptr;
  std::optional<Error> error;
  {
    const auto lock = LockOutCaptures();
    // In this mode, other threads may allocate and wait for their own streams meanwhile.
    Check(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal), kCapturing);
    capturing = true;
    try {
      launch();
    } catch (...) {
      error = CurrentError();
    }
    capturing = false;
    const cudaError_t status = cudaStreamEndCapture(get(), &captured);
    if (!error) Check(status, kCapturing);
  }
  const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  if (error) {
    cudaGetLastError();
    Wait();  // Tells a lost device, which could not be asked during the capture.
    throw Error(*error);
  }
  cudaGraphExec_t made = nullptr;
  Check(cudaGraphInstantiateWithFlags(&made, graph.get(), 0), kCapturing);
  const std::shared_ptr<CUgraphExec_st> executable(made, [](cudaGraphExec_t unused) {
    const auto lock = LockOutCaptures();
    cudaGraphExecDestroy(unused);
  });
  return [executable, stream = get()] {
    Check(cudaGraphLaunch(executable.get(), stream), "replaying a graph");
  };
}

}  // namespace convserve::cuda
