#pragma once

#include <grpcpp/support/status_code_enum.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/pipeline/memory_pool.h"
#include "server/scheduler/budget.h"
#include "server/scheduler/engine.h"

namespace convserve {

// As gRPC spells it: "OK", "INVALID_ARGUMENT".
std::string_view Name(grpc::StatusCode code);

// What is read afresh for each scrape.
struct Readings {
  bool ready = false;
  EngineStats engine;
  MemoryPool::Stats receive;
  MemoryPool::Stats tensors;
  CacheStats store;
};

// What stays the same for the life of the process.
struct Identity {
  Device device;
  size_t workers = 1;
  bool cpu_fallback = false;
  Budget budget;
};

// Every metric, all there from the start. `method` is an index into wire::Methods(). Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // Starts serving /metrics, and returns the port. `read` is called until Stop.
  int Serve(const std::string& address, Identity identity, std::function<Readings()> read);
  void Stop();

  void CountCall(size_t method, grpc::StatusCode code, Duration duration, int64_t received_bytes,
                 int64_t sent_bytes);
  void CountStages(size_t method, const Outcome& outcome);
  void CountBatch(size_t method, int64_t samples, const Timings& timings);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convserve
