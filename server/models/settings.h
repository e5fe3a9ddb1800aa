#pragma once

#include <cstdint>

#include "kernels/graph/passes/passes.h"
#include "server/scheduler/budget.h"

namespace convserve {

// How models are compiled and warmed.
struct ModelSettings {
  Budget budget;
  Precision precision = Precision::kExact;
  PictureDepth picture_depth = nullptr;  // the device's
  int64_t max_batch = 1;
  bool check = false;  // whether loading holds the device's answers against the CPU's
  int threads = 1;     // for that
};

}  // namespace convserve
