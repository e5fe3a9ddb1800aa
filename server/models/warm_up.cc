#include "server/models/warm_up.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/cpu/backend.h"
#include "kernels/tensor/error.h"
#include "server/models/proof.h"

namespace convserve {
namespace {

// The largest comes first, so that the arena seldom grows twice. A batch of 1 is next, since tuning
// keeps this order and may run out of time.
std::vector<int64_t> BatchSizes(const Graph& graph, const Device& device, int64_t most,
                                int64_t asked) {
  if (graph.reach != Reach::kSample) return {1};
  most = std::clamp<int64_t>(device.info().batch_bytes / Sample::Bytes(graph), 1, most);
  if (device.info().shares_host_memory()) most = std::min(most, asked);
  std::vector<int64_t> sizes = {most};
  if (device.info().shares_host_memory() && most > 1) return {most, 1};
  for (int64_t size = 1; device.PlannedRows(graph, size) < most;) {
    sizes.push_back(device.PlannedRows(graph, size));
    size = sizes.back() + 1;
  }
  return sizes;
}

}  // namespace

Warmth WarmUp(const Graph& graph, const GraphPointer& exact, Sizes sizes,
              const ModelSettings& settings, Engine& engine, int64_t samples) {
  const Budget& budget = settings.budget;
  const auto unfit = [&] {
    return Warmth{{{}, settings.check ? "a guess at its open sizes does not fit" : ""}};
  };
  if (Sample::Bytes(graph) > budget.tensors()) {
    if (sizes == Sizes::kGuessed) return unfit();
    Refuse("one sample needs {} for its inputs and outputs; the limit is {}, set by --memory-limit",
           BytesToString(Sample::Bytes(graph)), BytesToString(budget.tensors()));
  }

  Warmth result;
  std::optional<Runner> cpu;
  std::optional<Proof> proof;
  if (settings.check) {
    cpu.emplace(cpu::MakeBackend(settings.threads), DeviceLimits{budget.check(), budget.check()});
    try {
      proof.emplace(exact, settings.precision, *cpu);
    } catch (const Error& error) {
      result.check.skipped = error.what();
    }
  }

  const Sample sample(graph);
  const Device& device = engine.device();
  // A graph is captured by its second run. Until each size has had one, the arena may still grow.
  std::vector<int64_t> runs =
      BatchSizes(graph, device, sizes == Sizes::kEveryBatch ? settings.max_batch : 1, samples);
  const std::vector<int64_t> once = runs;
  if (device.info().replays) runs.insert(runs.end(), once.begin(), once.end());
  // A host has one worker, and gains little from a run that callers would have to wait for.
  const bool spares_callers = device.info().shares_host_memory() && engine.in_use() && !proof;
  for (size_t worker = 0; worker < engine.workers(); ++worker) {
    for (const int64_t size : runs) {
      std::vector<Sample::Outputs> answers;
      try {
        result.packed_bytes = engine.Prepare(worker, graph, size * Sample::Rows(graph));
        if (spares_callers) continue;
        engine.Borrow(worker, [&](Runner& runner) { answers = sample.Run(runner, graph, size); });
      } catch (const Error& error) {
        if (sizes == Sizes::kGuessed && error.code() == ErrorCode::kInvalidArgument) return unfit();
        // A card that is short of memory may still serve smaller batches.
        if (size == 1 || error.code() != ErrorCode::kResourceExhausted) throw;
      }
      if (proof)
        engine.Borrow(worker, [&](Runner& runner) { proof->Check(runner, graph, answers); });
    }
  }
  if (proof) result.check.difference = proof->worst();
  return result;
}

}  // namespace convserve
