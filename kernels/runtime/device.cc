#include "kernels/runtime/device.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "kernels/runtime/host.h"
#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// What a weight costs beside its bytes, so that tiny ones cannot pile up.
constexpr int64_t kPackedOverhead = 4096;
// How many executables may share each plan, on average.
constexpr int64_t kBindingsPerPlan = 8;
// One plan may pass the limit on steps, but its layers, with up to 80 KiB of code each, only so
// far.
constexpr int64_t kLayersPerStep = 3;

// A digest is random already, so a key needs no second hash.
Digest KeyOf(Digest digest, int64_t rows, const Stream& stream) {
  auto words = std::bit_cast<std::array<uint64_t, 4>>(digest);
  words[0] ^= rows;
  words[1] ^= std::bit_cast<uintptr_t>(&stream);
  return std::bit_cast<Digest>(words);
}

// One packing of some constants, and the values that want it.
struct Weight {
  Packing packing;
  std::vector<Tensor> constants;
  std::vector<ValueId> users;
  Buffer packed;
};

std::map<Digest, Weight> WeightsOf(const Graph& graph, const Plan& plan) {
  std::map<Digest, Weight> weights;
  const auto add = [&](const Digest& key, ValueId user, Weight&& weight) {
    weights.try_emplace(key, std::move(weight)).first->second.users.push_back(user);
  };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    Hasher hasher;
    hasher.Add(plan.packing_ids[i]);
    std::vector<Tensor> constants;
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const Value& value = graph.values[node.operands[k]];
      if (k >= node.varying_operands) {
        hasher.Add(value.constant->id);
        constants.push_back(value.view());
      } else if (value.constant) {
        add(value.constant->id, node.operands[k], {Verbatim({&value.type, 1}), {value.view()}});
      }
    }
    const Packing& packing = plan.steps[i].packing;
    if (packing.pack) add(hasher.Finish(), node.output, {packing, std::move(constants)});
  }
  return weights;
}

}  // namespace

Device::Device(std::unique_ptr<Backend> backend, DeviceLimits limits)
    : backend_(std::move(backend)),
      limits_(limits),
      tuner_(limits.tuning),
      executables_(INT64_MAX / 2) {}

DeviceStats Device::stats() const {
  DeviceStats stats{plans_.stats(), packed_.stats(), arena_bytes_, replayed_batches_,
                    tuner_.stats()};
  const std::lock_guard lock(mutex_);
  stats.plans.hits += warm_batches_;
  stats.packed.hits += warm_batches_with_weights_;
  return stats;
}

int64_t Device::PlannedRows(const Graph& graph, int64_t rows) const {
  return graph.reach == Reach::kSample
             ? backend_->PlannedSamples(rows)
             : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
}

template <typename Predicate>
void Device::EvictWhile(const Predicate& full, const Executable* kept) {
  while (true) {
    std::optional<Held> evicted;
    const std::lock_guard lock(mutex_);
    const Held* oldest = executables_.oldest();
    if (oldest == nullptr || oldest->get() == kept || !full()) return;
    evicted = executables_.RemoveOldest();
  }
}

Device::Held Device::Find(const Graph& graph, int64_t rows, Stream& stream) {
  const int64_t planned = PlannedRows(graph, rows);
  const Digest key = KeyOf(graph.digest, planned, stream);
  std::optional<Held> outdated;
  {
    const std::lock_guard lock(mutex_);
    if (const Held* found = executables_.Find(key); found && !(*found)->plan().outdated()) {
      ++warm_batches_;
      if ((*found)->bound() && (*found)->plan().packed_bytes > 0) ++warm_batches_with_weights_;
      return *found;
    }
    outdated = executables_.Remove(key);
  }

  const Digest plan_key = KeyOf(graph.structure, planned, stream);
  std::shared_ptr<const Plan> plan = plans_.Find(plan_key);
  if (!plan || plan->outdated()) {
    // Room is made first, since one large plan may take all of it.
    EvictWhile([&] { return plans_.stats().cost + std::ssize(graph.nodes) > limits_.steps; });
    plan = plans_.Add(
        plan_key,
        std::make_shared<Plan>(Compile(graph, planned, stream, kLayersPerStep * limits_.steps)),
        std::ssize(graph.nodes));
  }
  for (const Step& step : plan->steps) {
    if (graph.tunable && step.tunable) tuner_.Add(step.tunable);
  }
  auto executable = std::make_shared<Executable>(std::move(plan), stream, graph.owner);
  if (outdated) executable->Succeed(**outdated);
  outdated.reset();
  {
    const std::lock_guard lock(mutex_);
    executables_.Insert(key, executable, std::ssize(graph.nodes));
  }
  return executable;
}

void Device::Bind(Executable& executable, const Graph& graph, Stream& stream) {
  std::map<Digest, Weight> weights = WeightsOf(graph, executable.plan());
  int64_t missing = 0;
  for (auto& [key, weight] : weights) {
    weight.packed = packed_.Find(key);
    if (!weight.packed) missing += weight.packing.bytes + kPackedOverhead;
  }
  executable.Bind({});  // A predecessor's weights that are still wanted are held above.
  EvictWhile([&] { return packed_.stats().cost + missing > limits_.packed_bytes && missing > 0; },
             &executable);
  std::vector<Buffer> bound(graph.values.size());
  for (auto& [key, weight] : weights) {
    if (!weight.packed) {
      const std::lock_guard lock(packing_[key[0]]);
      weight.packed = packed_.FindOrAdd(
          key, weight.packing.bytes + kPackedOverhead,
          [&, &weight = weight] { return Pack(weight.packing, weight.constants, stream); });
    }
    for (const ValueId user : weight.users) bound[user] = weight.packed;
  }
  executable.Bind(std::move(bound));
}

int64_t Device::PackedCost(const Graph& graph, const Plan& plan) {
  int64_t cost = 0;
  for (const auto& [key, weight] : WeightsOf(graph, plan)) {
    cost += weight.packing.bytes + kPackedOverhead;
  }
  return cost;
}

void Device::Trim(const Executable& kept) {
  EvictWhile(
      [&] {
        return plans_.stats().cost > limits_.steps ||
               executables_.stats().cost > kBindingsPerPlan * limits_.steps;
      },
      &kept);
}

Buffer Device::Pack(const Packing& packing, std::span<const Tensor> constants, Stream& stream) {
  Buffer host = AllocateHost(packing.bytes);
  std::memset(host.get(), 0, packing.bytes);
  packing.pack(constants, host.get());
  if (info().shares_host_memory()) return host;
  Buffer packed = Allocate(packing.bytes);
  const std::span<const std::byte> whole(host.get(), packing.bytes);
  stream.Upload({&whole, 1}, packed.get());
  stream.Wait();  // Another stream may be the next to read it.
  return packed;
}

Buffer Device::Allocate(int64_t bytes) {
  try {
    return backend_->Allocate(bytes);
  } catch (const Error&) {
    EvictWhile([] { return true; });
    throw;
  }
}

std::vector<Device::Held> Device::ExecutablesOf(const Stream& stream) {
  std::vector<Held> found;
  const std::lock_guard lock(mutex_);
  executables_.ForEach([&](const Digest& /*key*/, const Held& executable) {
    if (&executable->stream() == &stream) found.push_back(executable);
  });
  return found;
}

void Device::Forget(uint64_t owner) {
  ForgetIf([&](const Executable& executable) { return executable.owner() == owner; });
}

void Device::ForgetIf(const std::function<bool(const Executable&)>& unwanted) {
  std::vector<std::pair<Digest, Held>> found;
  const std::lock_guard lock(mutex_);
  executables_.ForEach([&](const Digest& key, const Held& executable) {
    if (unwanted(*executable)) found.emplace_back(key, executable);
  });
  for (const auto& [key, executable] : found) executables_.Remove(key);
}

}  // namespace convserve
