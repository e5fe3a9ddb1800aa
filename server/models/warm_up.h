#pragma once

#include <optional>
#include <string>

#include "kernels/runtime/runner.h"
#include "server/models/settings.h"

namespace convserve {

// What a graph is for.
enum class Sizes { kGuessed, kOne, kEveryBatch };

// Both are empty if the settings ask for no check.
struct CheckResult {
  std::optional<double> difference;  // the largest, as a share of its output's largest value
  std::string skipped;               // why it could not be done
};

// Runs a seeded sample through `graph` on each runner, which packs its weights. On a device of its
// own, and for kEveryBatch, each batch size is planned and captured too. Refuses a graph that
// does not fit, or whose answers are not those of `exact` on the CPU. One whose sizes
// are guessed need not fit.
CheckResult WarmUp(const Graph& graph, const GraphPointer& exact, Sizes sizes,
                   const ModelSettings& settings, Runners runners);

}  // namespace convserve
