#include "server/process/device.h"

#include <utility>

#include "kernels/cpu/backend.h"
#include "kernels/cuda/backend.h"

namespace convserve {
namespace {

// While one worker's batch is computed, the other's is copied.
constexpr int kGpuWorkers = 2;
// A GPU's steps hold no generated code, and each model has a plan for each batch size and worker.
constexpr int64_t kGpuStepsFactor = 16;

}  // namespace

OpenedDevice OpenDevice(const Config& config, const Log& log) {
  const Budget& budget = config.budget;
  const std::string no_gpu =
      config.device == DeviceKind::kAuto ? cuda::WhyNoGpu().value_or("") : "";
  if (config.device == DeviceKind::kCpu || !no_gpu.empty()) {
    const int64_t packed = budget.packed() + (config.models.empty() ? 0 : budget.packed_loan());
    return {std::make_shared<Device>(cpu::MakeBackend(config.threads),
                                     DeviceLimits{budget.arena(), packed, budget.steps()}),
            1, no_gpu};
  }
  auto backend = cuda::MakeBackend(config.gpu_index,
                                   {.replay = config.gpu_replay, .pinned_bytes = budget.pinned()});
  backend->fallbacks().Listen([&log](Fallback kind, const std::string& message) {
    // An engine that loses NaN is to be expected, for each layer and batch size.
    log.Write(kind == Fallback::kRelu ? Log::Level::kDebug : Log::Level::kWarning, message,
              {{"fallback", kFallbackNames[static_cast<size_t>(kind)]}});
  });
  // Limits, not reservations. They leave a quarter of the card to the driver, cuDNN and tuning.
  const int64_t memory = backend->info().memory_bytes;
  const DeviceLimits limits{memory / 2 / kGpuWorkers, memory / 4, kGpuStepsFactor * budget.steps(),
                            config.gpu_tuning};
  return {std::make_shared<Device>(std::move(backend), limits), kGpuWorkers};
}

}  // namespace convserve
