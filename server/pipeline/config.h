#pragma once

#include <set>
#include <string>

#include "kernels/graph/passes/passes.h"
#include "kernels/tensor/clock.h"
#include "server/scheduler/budget.h"

namespace convserve {

enum class DeviceKind { kAuto, kCpu, kCuda };

// The flags, checked, with the files that they name read.
struct Config {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen = "127.0.0.1:9464";  // empty for none
  std::string http_listen;                        // empty for none
  bool shared_memory = false;
  DeviceKind device = DeviceKind::kAuto;
  int gpu_index = 0;
  bool gpu_replay = true;
  Duration gpu_tuning = std::chrono::seconds(60);
  bool gpu_model_check = true;
  Precision precision = Precision::kExact;
  int threads = 1;
  int64_t max_batch = 64;
  Duration max_batch_delay{};
  Budget budget;
  std::string models;                 // a folder, or empty
  std::set<std::string> load_models;  // empty for all
  Duration model_poll{};
  bool model_control = false;
  bool check = false;
  Duration drain_timeout = std::chrono::seconds(30);

  std::string tls_cert;  // These three are PEM text.
  std::string tls_key;
  std::string tls_client_ca;
  std::string token;

  bool json_log = false;
  std::string log_level = "info";
};

}  // namespace convserve
