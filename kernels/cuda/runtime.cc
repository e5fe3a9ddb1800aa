#include "kernels/cuda/runtime.h"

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

}  // namespace

void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  Fail(action, cudaGetErrorString(status), status == cudaErrorMemoryAllocation);
}

void Fail(const char* action, const char* cause, bool out_of_memory) {
  // Reading the last error clears it, unless it has poisoned the context: then every call fails.
  // Asking so needs no list of such errors, and also sees through cuDNN's codes. The thread's own
  // stream is always idle, and waiting for it disturbs no other thread's capture.
  cudaGetLastError();
  const cudaError_t lasting = capturing ? cudaSuccess : cudaStreamSynchronize(cudaStreamPerThread);
  cudaGetLastError();
  if (lasting != cudaSuccess && lasting != cudaErrorMemoryAllocation) {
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

DeviceInfo OpenDevice(int index) {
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
  return {static_cast<std::byte*>(memory), [](std::byte* freed) {
            const auto lock = LockOutCaptures();
            cudaFree(freed);
          }};
}

std::unique_lock<std::mutex> LockOutCaptures() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace convserve::cuda
