#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "server/models/repository.h"
#include "server/pipeline/config.h"
#include "server/pipeline/heap.h"
#include "server/pipeline/memory_pool.h"
#include "server/pipeline/task_pool.h"
#include "server/scheduler/engine.h"
#include "server/telemetry/log.h"
#include "server/telemetry/metrics.h"
#include "server/wire/regions.h"
#include "server/wire/tensor_store.h"

namespace convserve {

enum class Phase { kStarting, kServing, kDraining };

struct OpenedDevice {
  std::shared_ptr<Device> device;
  int workers = 1;
  std::string fallback_reason = {};  // why `auto` chose the CPU, if it did
};

// What to set aside for a method's request that has no size hint: the largest of late.
// Thread-safe, though one of two sizes that race may be lost.
class UsualBytes {
 public:
  void Guess(int64_t bytes) { bytes_ = bytes; }
  void Learn(int64_t bytes) {
    const int64_t before = learnt_.exchange(true) ? bytes_.load() : 0;
    bytes_ = std::max(bytes, before - before / 8);
  }
  int64_t get() const { return bytes_; }

 private:
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<bool> learnt_ = false;
};

// What all calls share. It outlives them.
struct Core {
  Core(const Config& config, const Log& log, const OpenedDevice& opened);

  std::string MetricsText() const;
  // Refuses the calls that have waited too long, and trims the heap. Call it often.
  void Poll();

  // Whether a load balancer should send calls. A server that is not ready may still answer them.
  bool ready() const { return phase == Phase::kServing && repository.snapshot()->ready; }
  const DeviceInfo& device() const { return engine.device().info(); }
  // Where to work on this many bytes, so that small calls never wait behind large ones.
  TaskPool& PoolFor(int64_t bytes) { return bytes <= 1 << 20 ? quick_tasks : heavy_tasks; }
  // How much may have arrived of the requests that no memory is set aside for.
  int64_t UnreadAllowance() const;

  const Config& config;
  const Log& log;
  const std::string fallback_reason;
  // The name of each of wire::Methods(), and then one for all that we lack.
  const std::vector<std::string> ops;
  Metrics metrics;
  TensorStore store;
  wire::Regions regions;
  std::vector<UsualBytes> usual_bytes;

  // A call takes these three in this order, and may hold one while it waits for the next.
  MemoryPool receive;
  // Compiling makes constants that no pool counts. So this has one share, which a call keeps until
  // its tensors are counted.
  MemoryPool compiler;
  MemoryPool tensors;

  TaskPool quick_tasks;
  TaskPool heavy_tasks;
  Engine engine;
  Repository repository;
  HeapTrimmer heap{config.budget};
  std::atomic<Phase> phase = Phase::kStarting;

  // The front ends keep these.
  std::atomic<int64_t> open_calls = 0;
  std::atomic<int64_t> unread_bytes = 0;
  std::atomic<int64_t> stalled_senders = 0;
  std::atomic<int64_t> stalled_readers = 0;
};

}  // namespace convserve
