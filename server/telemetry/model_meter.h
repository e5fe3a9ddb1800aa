#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "kernels/runtime/runner.h"
#include "server/telemetry/code.h"

namespace convserve {

// The upper bounds of every histogram of time.
inline constexpr auto kSecondsBuckets =
    std::to_array<double>({1e-5,   2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 1e-2,
                           2.5e-2, 5e-2,   0.1,  0.25, 0.5,    1,    2.5,  5,      10,   30});

// Counts the calls and batches of one version of a model, for the metrics and for Triton's
// statistics alike. Thread-safe.
class ModelMeter {
 public:
  struct Calls {
    int64_t count = 0;
    Duration time{};
  };
  struct Batches {
    int64_t count = 0;
    Timings stages;
  };
  struct Totals {
    std::array<Calls, kCodes.size()> calls{};
    std::array<double, kSecondsBuckets.size() + 1> durations{};  // the calls in each bucket
    std::chrono::system_clock::time_point last_call;
    // These three are of the calls that succeeded.
    int64_t samples = 0;
    Duration queue{};
    Timings stages;
    std::map<int64_t, Batches> batches;  // by size
  };

  void CountCall(Code code, Duration duration, int64_t samples, Duration queue,
                 const Timings& stages);
  void CountBatch(int64_t samples, const Timings& stages);
  Totals totals() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

// One model, as a scrape finds it.
struct ModelReading {
  struct Version {
    std::string version;
    ModelMeter::Totals totals;
    int64_t weight_bytes = 0;
    int64_t packed_bytes = 0;
  };

  std::string name;
  ModelMeter::Totals unserved;  // the calls that found no version
  int64_t refusals = 0;
  std::vector<Version> versions = {};
};

}  // namespace convserve
