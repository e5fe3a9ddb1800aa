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

ModelSettings SettingsOf(const Config& config, const DeviceInfo& device) {
  const bool gpu = !device.shares_host_memory();
  return {.budget = config.budget,
          .precision = config.precision,
          .picture_depth = device.picture_depth,
          .max_batch = config.max_batch,
          .max_batch_delay = config.max_batch_delay,
          .check = gpu && config.gpu_model_check,
          .threads = config.threads,
          .loosest = gpu ? Precision::kFloat16 : Precision::kFast};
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
             {config.max_batch, opened.device->info().batch_bytes, config.max_batch_delay}),
      repository({config.models, config.load_models, config.model_poll, TrimHeap},
                 SettingsOf(config, device()), engine, log) {
  for (size_t i = 0; const wire::Method& method : wire::Methods()) {
    usual_bytes[i++].Guess(method.takes_tensors ? config.budget.max_request() / 4 : 1 << 10);
  }
}

void Core::Poll() {
  for (MemoryPool* pool : {&receive, &compiler, &tensors}) pool->Poll(Clock::now());
  if (device().shares_host_memory() && !config.models.empty()) {
    const int64_t beyond = engine.device().stats().packed.cost - config.budget.packed();
    receive.Lend(std::clamp<int64_t>(beyond, 0, config.budget.packed_loan()));
  }
  heap.Poll();
}

int64_t Core::UnreadAllowance() const {
  return config.budget.unread() + receive.stats().free_bytes + tensors.stats().free_bytes;
}

std::string Core::MetricsText() const {
  const EngineStats work = engine.stats();
  const Readings now{.ready = ready(),
                     .cpu_fallback = !fallback_reason.empty(),
                     .queued_calls = work.queued_requests,
                     .busy = work.busy,
                     .memory_limit = config.budget.total,
                     .resident_bytes = ResidentBytes(),
                     .receive = Read(receive, stalled_senders),
                     .tensors = Read(tensors, stalled_readers),
                     .unread_bytes = unread_bytes,
                     .store = store.stats(),
                     .models = ReadingsOf(*repository.snapshot())};
  return metrics.Text(engine.device(), now);
}

}  // namespace convserve
