#pragma once

#include "server/pipeline/core.h"

namespace convserve {

// Throws Error if the device that was asked for cannot be used. `auto` falls back to the CPU only
// when there is no GPU at all: a broken one is an error too.
OpenedDevice OpenDevice(const Config& config, const Log& log);

}  // namespace convserve
