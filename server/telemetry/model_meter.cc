#include "server/telemetry/model_meter.h"

#include <algorithm>

namespace convserve {

void ModelMeter::CountCall(Code code, Duration duration, int64_t samples, Duration queue,
                           const Timings& stages) {
  const auto* bound = std::ranges::lower_bound(kSecondsBuckets, Seconds(duration));
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  Calls& calls = totals_.calls[IndexOf(code)];
  ++calls.count;
  calls.time += duration;
  ++totals_.durations[bound - kSecondsBuckets.begin()];
  totals_.last_call = now;
  if (code) return;
  totals_.samples += samples;
  totals_.queue += queue;
  totals_.stages += stages;
}

void ModelMeter::CountBatch(int64_t samples, const Timings& stages) {
  const std::lock_guard lock(mutex_);
  Batches& batches = totals_.batches[samples];
  ++batches.count;
  batches.stages += stages;
}

ModelMeter::Totals ModelMeter::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace convserve
