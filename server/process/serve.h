#pragma once

#include "server/pipeline/config.h"
#include "server/telemetry/log.h"

namespace convserve {

// The server's life: starts, serves until SIGTERM or SIGINT, and drains. Throws Error if it cannot
// start or loses its device. Call it before any other thread exists.
void Serve(const Config& config, const Log& log);

}  // namespace convserve
