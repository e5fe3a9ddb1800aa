#pragma once

#include <optional>

#include "server/pipeline/config.h"
#include "server/process/machine.h"

namespace convserve {

// Reads the flags and the CONVSERVE_* variables, and refuses a wrong one. Returns nothing after
// printing --help or --version.
std::optional<Config> ParseConfig(int argc, const char* const* argv, const Machine& machine);

}  // namespace convserve
