#include "server/process/machine.h"

#include <absl/strings/str_split.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace convserve {
namespace {

// A missing file, "max" and -1 all mean no limit, and all leave a number below 1 here.
void ApplyLimits(const std::filesystem::path& group, Machine& machine) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    int64_t bytes = 0;
    std::ifstream(group / name) >> bytes;
    if (bytes > 0) machine.memory_bytes = std::min(machine.memory_bytes, bytes);
  }
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  // Rounded down: a team that outruns its quota is stopped at every barrier.
  if (quota > 0 && period > 0)
    machine.cores = std::clamp<int64_t>(quota / period, 1, machine.cores);
}

}  // namespace

Machine Hardware() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  return {known ? CPU_COUNT(&allowed) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
          sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
}

Machine WithinCgroups(Machine machine, const std::filesystem::path& root) {
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "id:controllers:path". v1 mounts a tree for each list of controllers; v2's list is empty.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::filesystem::path group = root / "sys/fs/cgroup" / fields[1];
    ApplyLimits(group, machine);
    for (const auto& name : std::filesystem::path(fields[2]).relative_path()) {
      ApplyLimits(group /= name, machine);
    }
  }
  return machine;
}

}  // namespace convserve
