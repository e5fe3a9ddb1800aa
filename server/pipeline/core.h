#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "server/models/models.h"
#include "server/pipeline/config.h"
#include "server/pipeline/heap.h"
#include "server/pipeline/memory_pool.h"
#include "server/pipeline/tensor_store.h"
#include "server/scheduler/engine.h"
#include "server/scheduler/slow_lane.h"
#include "server/telemetry/log.h"
#include "server/telemetry/metrics.h"

namespace convserve {

enum class Phase { kStarting, kServing, kDraining };

struct OpenedDevice {
  std::shared_ptr<Device> device;
  int workers = 1;
  std::string fallback_reason = {};  // why `auto` chose the CPU, if it did
};

// What all calls share. It outlives them.
struct Core {
  // `ops` names the methods, for the metrics.
  Core(const Config& config, const Log& log, const OpenedDevice& opened,
       const std::vector<std::string>& ops);
  ~Core();

  // Starts serving /metrics, and returns the port.
  int ServeMetrics(const std::string& address);
  const DeviceInfo& device() const { return engine.device().info(); }

  const Config& config;
  const Log& log;
  const std::string fallback_reason;
  Metrics metrics;
  TensorStore store;
  Models models;  // Written only in Phase::kStarting.
  // A call holds memory of the first pool while it waits for the second, and never the reverse.
  MemoryPool receive;
  MemoryPool tensors;
  Engine engine;
  HeapTrimmer heap{config.budget};
  std::atomic<Phase> phase = Phase::kStarting;
  std::atomic<int64_t> open_calls = 0;
  SlowLane slow_lane;
};

}  // namespace convserve
