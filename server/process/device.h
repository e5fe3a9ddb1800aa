#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/runtime/runner.h"
#include "server/process/config.h"

namespace convserve {

struct OpenedDevice {
  std::vector<std::unique_ptr<Runner>> runners;  // one for each worker
  std::string fallback_reason;                   // why `auto` chose the CPU, if it did
};

// Throws Error if the device that was asked for cannot be used. `auto` falls back to the CPU only
// when there is no GPU at all: a broken one is an error too.
OpenedDevice OpenDevice(const Config& config);

}  // namespace convserve
