#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/runtime/runner.h"
#include "server/telemetry/code.h"
#include "server/telemetry/model_meter.h"

namespace convserve {

// What is read afresh for each scrape.
struct Readings {
  struct Pool {
    int64_t used_bytes = 0;
    int64_t waiting = 0;
    int64_t stalled = 0;
  };

  bool ready = false;
  bool cpu_fallback = false;
  int64_t queued_calls = 0;
  Duration busy{};
  int64_t memory_limit = 0;
  int64_t resident_bytes = 0;
  Pool receive;
  Pool tensors;
  int64_t unread_bytes = 0;
  CacheStats store;
  std::vector<ModelReading> models;
};

// Every metric. All but the models' are there from the start. `method` is an index into `ops`.
// Thread-safe.
class Metrics {
 public:
  explicit Metrics(const std::vector<std::string>& ops);
  ~Metrics();

  // In Prometheus's format.
  std::string Text(const Device& device, const Readings& now) const;

  void CountCall(size_t method, Code code, Duration duration, int64_t received_bytes,
                 int64_t sent_bytes);
  void CountStages(size_t method, Duration queued, const Timings& stages);
  void CountBatch(size_t method, int64_t samples, const Timings& timings);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convserve
