#include "server/pipeline/core.h"

#include <utility>

#include "server/wire/methods.h"

namespace convserve {
namespace {

std::vector<std::string> OpNames() {
  std::vector<std::string> names;
  for (const wire::Method& method : wire::Methods()) names.emplace_back(method.op);
  names.emplace_back("unknown");
  return names;
}

Readings::Pool Read(const MemoryPool& pool, int64_t stalled) {
  const MemoryPool::Stats stats = pool.stats();
  return {stats.used_bytes, stats.waiting, stalled};
}

}  // namespace

Core::Core(const Config& config, const Log& log, const OpenedDevice& opened)
    : config(config),
      log(log),
      fallback_reason(opened.fallback_reason),
      ops(OpNames()),
      metrics(ops),
      store(config.budget.store()),
      usual_bytes(ops.size()),
      receive({config.budget.receive(), config.budget.small_lane(), Budget::kWaitingCalls}),
      compiler({1, 0, Budget::kWaitingCalls}),
      tensors({config.budget.tensors(), config.budget.small_lane(), Budget::kWaitingCalls}),
      quick_tasks(std::max(config.threads / 2, 1)),
      heavy_tasks(std::max(config.threads / 2, 2)),  // One may be compiling.
      engine(opened.device, opened.workers,
             {config.max_batch, opened.device->info().batch_bytes, config.max_batch_delay},
             std::bind_front(&Metrics::CountBatch, &metrics)) {
  for (size_t i = 0; const wire::Method& method : wire::Methods()) {
    usual_bytes[i++].Guess(method.takes_tensors ? config.budget.max_request() / 4 : 1 << 10);
  }
}

Core::~Core() { metrics.Stop(); }

void Core::Poll() {
  for (MemoryPool* pool : {&receive, &compiler, &tensors}) pool->Poll(Clock::now());
  heap.Poll();
}

int64_t Core::UnreadAllowance() const {
  return config.budget.unread() + receive.stats().free_bytes + tensors.stats().free_bytes;
}

int Core::ServeMetrics(const std::string& address) {
  return metrics.Serve(address, engine.device(), [this] {
    const EngineStats work = engine.stats();
    return Readings{.ready = phase == Phase::kServing,
                    .cpu_fallback = !fallback_reason.empty(),
                    .queued_calls = work.queued_requests,
                    .busy = work.busy,
                    .memory_limit = config.budget.total,
                    .resident_bytes = ResidentBytes(),
                    .receive = Read(receive, stalled_senders),
                    .tensors = Read(tensors, stalled_readers),
                    .unread_bytes = unread_bytes,
                    .store = store.stats()};
  });
}

}  // namespace convserve
