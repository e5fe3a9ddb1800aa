#include "kernels/runtime/plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "kernels/runtime/arena.h"
#include "kernels/tensor/error.h"

namespace convserve {
namespace {

void LayOutArena(const Graph& graph, int64_t rows, const std::vector<bool>& is_edge, Plan& plan) {
  std::vector<size_t> last_use(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    last_use[plan.homes[graph.nodes[i].output]] = i;
    for (const ValueId operand : graph.nodes[i].operands) last_use[plan.homes[operand]] = i;
  }
  int64_t scratch = 0;
  for (const Step& step : plan.steps) scratch = std::max(scratch, step.scratch_bytes);
  const auto bytes = [&](ValueId value) {
    return RoundUp(graph.TypeAt(value, rows).bytes(), kAlignment);
  };

  ArenaLayout arena(RoundUp(scratch, kAlignment));
  plan.offsets.resize(graph.values.size());
  std::vector<std::vector<ValueId>> dying(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const ValueId output = graph.nodes[i].output;
    if (!is_edge[output] && plan.homes[output] == output) {
      plan.offsets[output] = arena.Take(bytes(output));
      dying[last_use[output]].push_back(output);
    }
    for (const ValueId value : dying[i]) arena.Give(plan.offsets[value], bytes(value));
  }
  plan.arena_bytes = plan.inner_bytes = arena.size();
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (!is_edge[value]) continue;
    plan.offsets[value] = plan.arena_bytes;
    plan.arena_bytes += bytes(value);
  }
}

}  // namespace

bool Plan::outdated() const {
  return std::ranges::any_of(steps,
                             [](const Step& step) { return step.outdated && *step.outdated; });
}

Plan Compile(const Graph& graph, int64_t rows, Stream& stream, int64_t most_layers) {
  std::vector<bool> is_edge(graph.values.size());
  for (const ValueId value : graph.inputs) is_edge[value] = true;
  for (const ValueId value : graph.outputs) is_edge[value] = true;

  // Nodes that pack the same constants alike share one copy.
  std::set<std::pair<Digest, std::vector<ValueId>>> counted;
  std::map<Digest, size_t> prepared;  // the first step of each kind
  int64_t layers = 0;
  Plan plan{.rows = rows};
  plan.homes.resize(graph.values.size());
  std::iota(plan.homes.begin(), plan.homes.end(), 0);
  for (const Node& node : graph.nodes) {
    std::vector<TensorType> operands;
    operands.reserve(node.operands.size());
    for (const ValueId operand : node.operands) operands.push_back(graph.TypeAt(operand, rows));
    Hasher hasher;
    AddOp(hasher, node.op);
    Step& step = plan.steps.emplace_back();
    if (std::holds_alternative<Reshape>(node.op) && !is_edge[node.output]) {
      plan.homes[node.output] = plan.homes[node.operands[0]];
    } else {
      const TensorType output = graph.TypeAt(node.output, rows);
      const auto [first, is_new] =
          prepared.emplace(Hasher(hasher).Add(operands, output).Finish(), plan.steps.size() - 1);
      step = is_new ? stream.Prepare(node.op, operands, output) : plan.steps[first->second];
      if (is_new && step.packing.pack && ++layers > most_layers) {
        Refuse(
            "the graph has over {} layers that differ in shape or attributes, which is the limit "
            "that --memory-limit sets",
            most_layers);
      }
    }

    hasher.Add(operands[0].dtype, step.packing.bytes, step.packing.layout);
    std::vector<ValueId> constants;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ValueId operand = node.operands[i];
      if (i >= node.varying_operands) {
        hasher.Add(operands[i]);
        constants.push_back(operand);
      } else if (graph.values[operand].constant && counted.insert({{}, {operand}}).second) {
        plan.packed_bytes += operands[i].bytes();
      }
    }
    if (counted.emplace(plan.packing_ids.emplace_back(hasher.Finish()), constants).second) {
      plan.packed_bytes += step.packing.bytes;
    }
  }
  LayOutArena(graph, rows, is_edge, plan);
  return plan;
}

}  // namespace convserve
