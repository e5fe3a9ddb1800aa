#pragma once

#include <cstdint>
#include <filesystem>

namespace convserve {

// What this process may use.
struct Machine {
  int cores = 1;
  int64_t memory_bytes = 0;
};

// The cores that this process may run on, and the physical memory.
Machine Hardware();

// `machine`, cut down to the limits of this process's cgroups (v1 or v2) and of their ancestors.
Machine WithinCgroups(Machine machine, const std::filesystem::path& root = "/");

}  // namespace convserve
