#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "server/models/models.h"
#include "server/pipeline/heap.h"
#include "server/pipeline/memory_pool.h"
#include "server/pipeline/tensor_store.h"
#include "server/process/config.h"
#include "server/process/device.h"
#include "server/scheduler/engine.h"
#include "server/scheduler/slow_lane.h"
#include "server/telemetry/log.h"
#include "server/telemetry/metrics.h"

namespace convserve {

enum class Phase { kStarting, kServing, kDraining };

// What all calls share. It outlives them.
struct Core {
  Core(const Config& config, const Log& log, OpenedDevice device);
  ~Core();

  // Starts serving /metrics, and returns the port.
  int ServeMetrics(const std::string& address);

  const Config& config;
  const Log& log;
  const std::string fallback_reason;
  const size_t workers;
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
