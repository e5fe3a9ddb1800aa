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

// The largest comes first, so that the arena grows once. A batch of 1 is next, since tuning keeps
// this order and may run out of time.
std::vector<int64_t> BatchSizes(const Graph& graph, const Device& device, int64_t most) {
  if (graph.reach != Reach::kSample || device.info().shares_host_memory()) return {1};
  most = std::clamp<int64_t>(device.info().batch_bytes / Sample::Bytes(graph), 1, most);
  std::vector<int64_t> sizes = {most};
  for (int64_t size = 1; device.PlannedRows(graph, size) < most;) {
    sizes.push_back(device.PlannedRows(graph, size));
    size = sizes.back() + 1;
  }
  return sizes;
}

}  // namespace

CheckResult WarmUp(const Graph& graph, const GraphPointer& exact, bool every_batch,
                   const ModelSettings& settings, Runners runners) {
  const Budget& budget = settings.budget;
  if (Sample::Bytes(graph) > budget.tensors()) {
    Refuse("one sample needs {} for its inputs and outputs; the limit is {}, set by --memory-limit",
           BytesToString(Sample::Bytes(graph)), BytesToString(budget.tensors()));
  }

  CheckResult result;
  std::optional<Runner> cpu;
  std::optional<Proof> proof;
  if (settings.check) {
    cpu.emplace(cpu::MakeBackend(settings.threads), DeviceLimits{budget.check(), budget.check()});
    try {
      proof.emplace(exact, settings.precision, *cpu);
    } catch (const Error& error) {
      result.skipped = error.what();
    }
  }

  const Sample sample(graph);
  for (const auto& runner : runners) {
    const Device& device = runner->device();
    for (const int64_t size : BatchSizes(graph, device, every_batch ? settings.max_batch : 1)) {
      try {
        // The second run captures the graph, and compares its replay.
        if (device.info().replays) sample.Run(*runner, graph, size);
        const std::vector<Sample::Outputs> answers = sample.Run(*runner, graph, size);
        if (proof) proof->Check(*runner, graph, answers);
      } catch (const Error& error) {
        // A card that is short of memory may still serve smaller batches.
        if (size == 1 || error.code() != ErrorCode::kResourceExhausted) throw;
      }
    }
  }
  if (proof) result.difference = proof->worst();
  return result;
}

}  // namespace convserve
