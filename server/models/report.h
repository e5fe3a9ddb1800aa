#pragma once

// What operators are told of models.

#include <string>
#include <vector>

#include "server/models/models.h"
#include "server/telemetry/log.h"

namespace convserve {

struct ModelChange {
  std::string name;
  ModelEntry before;
  ModelEntry after;
};

// Logs a line for each version that came, went or was refused.
void Report(const ModelChange& change, const Log& log);

// Warns if models with this much of packed weights cannot all keep them on the device.
void WarnIfCrowded(int64_t packed_bytes, const Device& device, const Budget& budget,
                   const Log& log);

// For the metrics.
std::vector<ModelReading> ReadingsOf(const Models& models);

}  // namespace convserve
