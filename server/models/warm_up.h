#pragma once

#include <optional>
#include <string>

#include "server/models/settings.h"
#include "server/scheduler/engine.h"

namespace convserve {

// What a graph is for.
enum class Sizes { kGuessed, kOne, kEveryBatch };

// Both are empty if the settings ask for no check.
struct CheckResult {
  std::optional<double> difference;  // the largest, as a share of its output's largest value
  std::string skipped;               // why it could not be done
};

struct Warmth {
  CheckResult check;
  int64_t packed_bytes = 0;
};

// Runs a seeded sample through `graph`, which no call has run, on each of the engine's workers. On
// a device of its own, and for kEveryBatch, each batch size is planned and captured too. Calls go
// on between those runs, and a host that serves calls only plans and packs. Refuses a graph that
// does not fit, or whose answers are not those of `exact` on the CPU. One whose sizes are guessed
// need not fit.
//
// `samples` is one more batch size to run.
Warmth WarmUp(const Graph& graph, const GraphPointer& exact, Sizes sizes,
              const ModelSettings& settings, Engine& engine, int64_t samples = 1);

}  // namespace convserve
