#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/graph/graph.h"
#include "kernels/runtime/backend.h"
#include "kernels/runtime/executable.h"
#include "kernels/runtime/lru_cache.h"
#include "kernels/runtime/registry.h"
#include "kernels/runtime/tuner.h"

namespace convserve {

struct DeviceLimits {
  int64_t arena_bytes = 0;  // for each worker. This and the next are of the device's memory.
  int64_t packed_bytes = 0;
  // Callers choose the shapes, and a step can hold generated code, so the steps kept are bounded.
  int64_t steps = 512;
  Duration tuning{};
};

struct DeviceStats {
  CacheStats plans;
  CacheStats packed;
  int64_t arena_bytes = 0;  // of all workers
  int64_t replayed_batches = 0;
  TuningStats tuning;
};

// What the workers of one device share: its back end, its limits, and a cache of executables.
//
// Only executables are cached. A plan or a packed weight exists once, and for as long as some
// executable holds it; when there are too many, the least recently used executables go.
// Thread-safe, and outlives its runners.
class Device {
 public:
  Device(std::unique_ptr<Backend> backend, DeviceLimits limits);

  const DeviceInfo& info() const { return backend_->info(); }
  const DeviceLimits& limits() const { return limits_; }
  Backend& backend() const { return *backend_; }
  Tuner& tuner() { return tuner_; }
  DeviceStats stats() const;

  // The rows of the plan that computes `rows` of `graph`.
  int64_t PlannedRows(const Graph& graph, int64_t rows) const;

  // Drops the executables of the graphs that have this owner, which no runner may be running.
  void Forget(uint64_t owner);

 private:
  friend class Runner;
  using Held = std::shared_ptr<Executable>;

  // The executable for `rows` of `graph` on `stream`, which is not bound if it is new.
  Held Find(const Graph& graph, int64_t rows, Stream& stream);
  // Gives it its weights, packing those that no other executable holds.
  void Bind(Executable& executable, const Graph& graph, Stream& stream);
  static int64_t PackedCost(const Graph& graph, const Plan& plan);
  // Evicts others until the plans are within their limit.
  void Trim(const Executable& kept);
  // If that fails, the device gives back all that it caches, so that a retry can fit.
  Buffer Allocate(int64_t bytes);
  std::vector<Held> ExecutablesOf(const Stream& stream);
  void ForgetIf(const std::function<bool(const Executable&)>& unwanted);

  Buffer Pack(const Packing& packing, std::span<const Tensor> constants, Stream& stream);
  // Evicts while `full()`, and any executable but `kept` is left.
  template <typename Predicate>
  void EvictWhile(const Predicate& full, const Executable* kept = nullptr);

  const std::unique_ptr<Backend> backend_;  // First, so that it outlives its steps and buffers.
  const DeviceLimits limits_;
  Tuner tuner_;
  Registry<const Plan> plans_;
  Registry<std::byte> packed_;
  std::atomic<int64_t> arena_bytes_ = 0;
  std::atomic<int64_t> replayed_batches_ = 0;
  // So that no weight is packed twice. A weight's key chooses one, so few wait for another's.
  std::array<std::mutex, 256> packing_;
  mutable std::mutex mutex_;  // Guards what follows. Nothing is freed under it.
  int64_t warm_batches_ = 0;
  int64_t warm_batches_with_weights_ = 0;
  LruCache<Held> executables_;
};

}  // namespace convserve
