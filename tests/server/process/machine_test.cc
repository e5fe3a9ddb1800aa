#include "server/process/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>
#include <utility>

namespace convserve {
namespace {

using Limits = std::pair<int, int64_t>;
constexpr Limits kHardware{16, 8000};

// The limits of a process whose /proc/self/cgroup is `memberships`, given /sys/fs/cgroup's files.
Limits Within(const std::string& memberships, const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = ::testing::TempDir() + "cgroups" + std::to_string(getpid());
  const auto write = [](const std::filesystem::path& path, const std::string& text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  };
  write(root / "proc/self/cgroup", memberships);
  for (const auto& [name, text] : files) write(root / "sys/fs/cgroup" / name, text);
  const Machine machine = WithinCgroups({kHardware.first, kHardware.second}, root);
  std::filesystem::remove_all(root);
  return {machine.cores, machine.memory_bytes};
}

TEST(WithinCgroups, NoLimitOrOnePastTheHardwareChangesNothing) {
  EXPECT_EQ(Within("", {}), kHardware);
  EXPECT_EQ(Within("0::/", {{"cpu.max", "max 100000"}, {"memory.max", "max"}}), kHardware);
  EXPECT_EQ(Within("0::/", {{"cpu.max", "6400000 100000"}, {"memory.max", "9000"}}), kHardware);
  EXPECT_EQ(
      Within("2:cpu:/\n1:memory:/", {{"cpu/cpu.cfs_quota_us", "-1"},
                                     {"cpu/cpu.cfs_period_us", "100000"},
                                     {"memory/memory.limit_in_bytes", "9223372036854771712"}}),
      kHardware);
}

TEST(WithinCgroups, V2TakesTheTightestOfAGroupAndItsAncestors) {
  EXPECT_EQ(Within("0::/pods/a:b", {{"pods/cpu.max", "800000 100000"},
                                    {"pods/memory.max", "1000"},
                                    {"pods/a:b/cpu.max", "100000 25000"},
                                    {"pods/a:b/memory.max", "2000"},
                                    {"pods/other/memory.max", "1"}}),
            Limits(4, 1000));
}

TEST(WithinCgroups, CoresRoundDownButNotToNone) {
  EXPECT_EQ(Within("0::/", {{"cpu.max", "290000 100000"}}).first, 2);
  EXPECT_EQ(Within("0::/", {{"cpu.max", "10000 100000"}}).first, 1);
}

TEST(WithinCgroups, V1HasATreeForEachListOfControllers) {
  EXPECT_EQ(Within("4:cpu,cpuacct:/job\n3:memory:/other\n1:name=systemd:/job\n0::/job",
                   {{"cpu,cpuacct/job/cpu.cfs_quota_us", "300000"},
                    {"cpu,cpuacct/job/cpu.cfs_period_us", "100000"},
                    {"memory/other/memory.limit_in_bytes", "500"},
                    {"memory/job/memory.limit_in_bytes", "1"}}),
            Limits(3, 500));
}

TEST(WithinCgroups, V1InAContainerMountsTheGroupAtTheRoot) {
  EXPECT_EQ(Within("3:memory:/docker/abc", {{"memory/memory.limit_in_bytes", "500"}}),
            Limits(16, 500));
}

}  // namespace
}  // namespace convserve
