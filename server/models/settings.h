#pragma once

#include <cstdint>

#include "kernels/graph/passes/passes.h"
#include "kernels/tensor/clock.h"
#include "server/scheduler/budget.h"

namespace convserve {

// How models are compiled and warmed.
struct ModelSettings {
  Budget budget;
  Precision precision = Precision::kExact;
  PictureDepth picture_depth = nullptr;  // the device's
  int64_t max_batch = 1;
  Duration max_batch_delay{};
  bool check = false;  // whether loading holds the device's answers against the CPU's
  int threads = 1;     // for that
  Precision loosest = Precision::kFloat16;  // that the device gains from
  uint64_t owner = 0;                       // of its graphs, which a model sets
};

}  // namespace convserve
