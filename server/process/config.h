#pragma once

#include <optional>
#include <string>

#include "kernels/tensor/clock.h"
#include "server/process/machine.h"
#include "server/scheduler/budget.h"

namespace convserve {

enum class DeviceKind { kAuto, kCpu, kCuda };

// The flags, checked, with the files that they name read.
struct Config {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen = "127.0.0.1:9464";  // empty for none
  DeviceKind device = DeviceKind::kAuto;
  int gpu_index = 0;
  int threads = 1;
  int64_t max_batch = 64;
  Duration max_batch_delay{};
  Budget budget;
  std::string models;  // a folder, or empty
  Duration drain_timeout = std::chrono::seconds(30);

  std::string tls_cert;  // These three are PEM text.
  std::string tls_key;
  std::string tls_client_ca;
  std::string token;

  bool json_log = false;
  std::string log_level = "info";
};

// Reads the flags and the CONVSERVE_* variables, and refuses a wrong one. Returns nothing after
// printing --help or --version.
std::optional<Config> ParseConfig(int argc, const char* const* argv, const Machine& machine);

}  // namespace convserve
