#include <absl/synchronization/mutex.h>
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <optional>

#include "kernels/tensor/error.h"
#include "server/process/check.h"
#include "server/process/flags.h"
#include "server/process/serve.h"

namespace convserve {
namespace {

// By default an idle OpenMP thread spins for milliseconds. That takes a core from gRPC, and stalls
// each step for as long when two of a team share a core. Of 1,000 to 300,000 spins, this many cost
// networks least while keeping the gain on small calls (docs/performance.md). libgomp reads its
// settings before main, so the program has to start again.
void ShortenIdleSpinning(char** argv) {
  // NOLINTBEGIN(concurrency-mt-unsafe,performance-no-int-to-ptr): there is no other thread yet.
  if (getenv("GOMP_SPINCOUNT") != nullptr || getenv("OMP_WAIT_POLICY") != nullptr) return;
  // Started as `ld.so ... convserve-server`, it would come back without that loader's libraries.
  if (getauxval(AT_BASE) == 0) return;
  if (setenv("GOMP_SPINCOUNT", "3000", 1) != 0) return;
  execv(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), argv);
  // NOLINTEND(concurrency-mt-unsafe,performance-no-int-to-ptr)
}

// The libraries' own lines would break the log's format, and repeat what a status says.
void CaptureLibraryLogs(const Log& log) {
  static const Log* const sink = &log;
  gpr_set_log_function([](gpr_log_func_args* line) {
    sink->Write(Log::Level::kDebug, line->message, {{"from", "grpc"}});
  });
  google::protobuf::SetLogHandler(nullptr);
}

int Main(int argc, char** argv) {
  ShortenIdleSpinning(argv);
  std::optional<Config> config;
  try {
    config = ParseConfig(argc, argv, WithinCgroups(Hardware()));
  } catch (...) {
    fmt::print(stderr, "convserve-server: {}\n", CurrentError().what());
    return 2;
  }
  if (!config) return 0;

  // Never freed: gRPC's threads may log until the process ends.
  static const Log& log = *new Log(config->json_log, config->log_level);
  CaptureLibraryLogs(log);
  // Debian builds Abseil with this on, which takes each of gRPC's locks through one lock of its
  // own.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  try {
    if (config->check) return CheckModels(*config, log) ? 0 : 1;
    Serve(*config, log);
  } catch (...) {
    log.Write(Log::Level::kError, CurrentError().what());
    return 1;
  }
  log.Write(Log::Level::kInfo, "stopped");
  return 0;
}

}  // namespace
}  // namespace convserve

int main(int argc, char** argv) { return convserve::Main(argc, argv); }
