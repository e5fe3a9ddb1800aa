#include "server/process/device.h"

#include <utility>

#include "kernels/cpu/backend.h"
#include "kernels/cuda/backend.h"

namespace convserve {
namespace {

// While one worker's batch is computed, the other's is copied.
constexpr int kGpuWorkers = 2;

}  // namespace

OpenedDevice OpenDevice(const Config& config) {
  OpenedDevice opened;
  if (config.device == DeviceKind::kAuto) opened.fallback_reason = cuda::WhyNoGpu().value_or("");
  if (config.device == DeviceKind::kCpu || !opened.fallback_reason.empty()) {
    opened.runners.push_back(std::make_unique<Runner>(
        cpu::MakeBackend(config.threads),
        RunnerLimits{config.budget.arena(), config.budget.packed(), config.budget.steps()}));
    return opened;
  }
  for (int worker = 0; worker < kGpuWorkers; ++worker) {
    std::unique_ptr<Backend> backend = cuda::MakeBackend(config.gpu_index);
    // Limits, not reservations. They leave a quarter of the card to the driver and cuDNN.
    const int64_t share = backend->device().memory_bytes / kGpuWorkers;
    opened.runners.push_back(std::make_unique<Runner>(
        std::move(backend), RunnerLimits{share / 2, share / 4, config.budget.steps()}));
  }
  return opened;
}

}  // namespace convserve
