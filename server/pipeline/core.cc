#include "server/pipeline/core.h"

#include <utility>

namespace convserve {
namespace {

using namespace std::chrono_literals;

// A caller that is slow to read has had its answer computed, so it is given longer.
constexpr Duration kSenderPatience = 500ms;
constexpr Duration kReaderPatience = 2000ms;

Engine MakeEngine(const Config& config, OpenedDevice device, Metrics& metrics) {
  const BatchLimits limits{config.max_batch, device.runners.front()->device().batch_bytes,
                           config.max_batch_delay};
  return {std::move(device.runners), limits, std::bind_front(&Metrics::CountBatch, &metrics)};
}

}  // namespace

Core::Core(const Config& config, const Log& log, OpenedDevice device)
    : config(config),
      log(log),
      fallback_reason(device.fallback_reason),
      workers(device.runners.size()),
      store(config.budget.store()),
      receive({config.budget.receive(), config.budget.small_lane(), Budget::kWaitingCalls,
               kSenderPatience}),
      tensors({config.budget.tensors(), config.budget.small_lane(), Budget::kWaitingCalls,
               kReaderPatience}),
      engine(MakeEngine(config, std::move(device), metrics)) {}

Core::~Core() { metrics.Stop(); }

int Core::ServeMetrics(const std::string& address) {
  return metrics.Serve(address, {engine.device(), workers, !fallback_reason.empty(), config.budget},
                       [this] {
                         return Readings{phase == Phase::kServing, engine.stats(), receive.stats(),
                                         tensors.stats(), store.stats()};
                       });
}

}  // namespace convserve
