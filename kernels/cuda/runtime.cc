#include "kernels/cuda/runtime.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/backend.h"
#include "kernels/cuda/status.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {
namespace {

constexpr int kLeastArchitecture = 75;

// Few enough milliseconds on the bus that one worker's transfers overlap the other's compute.
constexpr int64_t kBatchBytes = int64_t{128} << 20;

std::string VersionName(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

// 0 if there is no driver.
int DriverVersion() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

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

}  // namespace

void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  Fail(action, cudaGetErrorString(status), status == cudaErrorMemoryAllocation);
}

void Fail(const char* action, const char* cause, bool out_of_memory) {
  // Reading the last error clears it, unless it has poisoned the context: then every call fails.
  // Asking so needs no list of such errors, and also sees through cuDNN's codes.
  cudaGetLastError();
  if (const cudaError_t lasting = cudaDeviceSynchronize(); lasting != cudaSuccess) {
    throw Error(ErrorCode::kDeviceLost,
                fmt::format("the GPU was lost while {}: {}", action, cudaGetErrorString(lasting)));
  }
  throw Error(out_of_memory ? ErrorCode::kResourceExhausted : ErrorCode::kInternal,
              fmt::format("the GPU failed while {}: {}", action, cause));
}

std::optional<std::string> WhyNoGpu() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return std::nullopt;
  if (status == cudaSuccess || status == cudaErrorNoDevice) return "the NVIDIA driver sees no GPU";
  const int driver = DriverVersion();
  if (status == cudaErrorStubLibrary || (status == cudaErrorInsufficientDriver && driver == 0)) {
    return "no NVIDIA driver is installed";
  }
  throw Error(
      ErrorCode::kUnavailable,
      fmt::format("the NVIDIA driver, for CUDA {}, cannot run this build, for CUDA {}: {}",
                  VersionName(driver), VersionName(CUDART_VERSION), cudaGetErrorString(status)));
}

Device OpenDevice(int index) {
  const std::string name = fmt::format("cuda:{}", index);
  const auto unusable = [&](const std::string& cause) {
    return Error(ErrorCode::kUnavailable, fmt::format("{} cannot be used: {}", name, cause));
  };
  const auto check = [&](cudaError_t status) {
    if (status != cudaSuccess) throw unusable(cudaGetErrorString(status));
  };
  if (const auto reason = WhyNoGpu()) throw unusable(*reason);
  int count = 0;
  check(cudaGetDeviceCount(&count));
  if (index < 0 || index >= count) {
    throw unusable(fmt::format("the last GPU here is cuda:{}", count - 1));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index));
  const int architecture = properties.major * 10 + properties.minor;
  if (architecture < kLeastArchitecture) {
    throw unusable(fmt::format("{} is sm_{}; sm_{} or later is needed", properties.name,
                               architecture, kLeastArchitecture));
  }
  check(cudaSetDevice(index));
  const auto memory = static_cast<int64_t>(properties.totalGlobalMem);
  return {
      .name = name,
      .description = fmt::format("{}, sm_{}, {}, driver for CUDA {}", properties.name, architecture,
                                 BytesToString(memory), VersionName(DriverVersion())),
      .memory_bytes = memory,
      .batch_bytes = kBatchBytes};
}

void UseDevice(int index) { Check(cudaSetDevice(index), "being selected"); }

Buffer AllocateDevice(int64_t bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes), fmt::format("allocating {}", BytesToString(bytes)).c_str());
  return {static_cast<std::byte*>(memory), cudaFree};
}

Stream::Stream(int64_t staging_bytes) : staging_bytes_(staging_bytes) {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_.reset(stream);
  for (Stage& stage : stages_) {
    void* memory = nullptr;
    Check(cudaMallocHost(&memory, staging_bytes), "allocating pinned memory");
    stage.memory.reset(memory);
    cudaEvent_t event = nullptr;
    Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
    stage.copied.reset(event);
  }
}

Stream::~Stream() { cudaStreamSynchronize(get()); }

std::byte* Stream::Stage::Wait() const {
  Check(cudaEventSynchronize(copied.get()), "finishing a transfer");
  return static_cast<std::byte*>(memory.get());
}

void Stream::Copy(const Stage& stage, void* to, const void* from, int64_t bytes,
                  cudaMemcpyKind kind) const {
  Check(cudaMemcpyAsync(to, from, bytes, kind, get()), "starting a transfer");
  Check(cudaEventRecord(stage.copied.get(), get()), "starting a transfer");
}

void Stream::Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) {
  Joined source(parts);
  for (int64_t start = 0; start < source.size(); start += staging_bytes_) {
    const int64_t bytes = std::min(staging_bytes_, source.size() - start);
    const Stage& stage = stages_[uploads_++ % 2];
    std::byte* staged = stage.Wait();
    source.Take(bytes, [&](auto run, size_t at) { memcpy(staged + at, run.data(), run.size()); });
    Copy(stage, to + start, staged, bytes, cudaMemcpyHostToDevice);
  }
}

void Stream::Download(const std::byte* from, std::span<const std::span<std::byte>> parts) {
  Joined target(parts);
  const int64_t chunks = DivideUp(target.size(), staging_bytes_);
  const auto bytes = [&](int64_t chunk) {
    return std::min(staging_bytes_, target.size() - chunk * staging_bytes_);
  };
  const auto fetch = [&](int64_t chunk) {
    if (chunk >= chunks) return;
    const Stage& stage = stages_[chunk % 2];
    Copy(stage, stage.memory.get(), from + chunk * staging_bytes_, bytes(chunk),
         cudaMemcpyDeviceToHost);
  };
  fetch(0);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    fetch(chunk + 1);
    const std::byte* staged = stages_[chunk % 2].Wait();
    target.Take(bytes(chunk),
                [&](auto run, size_t at) { memcpy(run.data(), staged + at, run.size()); });
  }
}

void Stream::Synchronize() const { Check(cudaStreamSynchronize(get()), "finishing its work"); }

}  // namespace convserve::cuda
