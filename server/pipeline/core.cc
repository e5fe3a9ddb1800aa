#include "server/pipeline/core.h"

#include <utility>

namespace convserve {
namespace {

using namespace std::chrono_literals;

// A caller that is slow to read has had its answer computed, so it is given longer.
constexpr Duration kSenderPatience = 500ms;
constexpr Duration kReaderPatience = 2000ms;

Readings::Pool Read(const MemoryPool& pool) {
  const MemoryPool::Stats stats = pool.stats();
  return {stats.used_bytes, stats.waiting, stats.evictions};
}

}  // namespace

Core::Core(const Config& config, const Log& log, const OpenedDevice& opened,
           const std::vector<std::string>& ops)
    : config(config),
      log(log),
      fallback_reason(opened.fallback_reason),
      metrics(ops),
      store(config.budget.store()),
      receive({config.budget.receive(), config.budget.small_lane(), Budget::kWaitingCalls,
               kSenderPatience}),
      tensors({config.budget.tensors(), config.budget.small_lane(), Budget::kWaitingCalls,
               kReaderPatience}),
      engine(opened.device, opened.workers,
             {config.max_batch, opened.device->info().batch_bytes, config.max_batch_delay},
             std::bind_front(&Metrics::CountBatch, &metrics)) {}

Core::~Core() { metrics.Stop(); }

int Core::ServeMetrics(const std::string& address) {
  return metrics.Serve(address, engine.device(), [this] {
    const EngineStats work = engine.stats();
    return Readings{.ready = phase == Phase::kServing,
                    .cpu_fallback = !fallback_reason.empty(),
                    .queued_calls = work.queued_requests,
                    .busy = work.busy,
                    .memory_limit = config.budget.total,
                    .resident_bytes = ResidentBytes(),
                    .receive = Read(receive),
                    .tensors = Read(tensors),
                    .store = store.stats()};
  });
}

}  // namespace convserve
