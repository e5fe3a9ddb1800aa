#include "server/process/serve.h"

#include <csignal>
#include <cstdlib>
#include <future>

#include "server/grpc/service.h"
#include "server/process/device.h"
#include "server/process/machine.h"
#include "server/process/self_check.h"
#include "server/wire/methods.h"

namespace convserve {
namespace {

using enum Log::Level;

// Long enough that the gaps in steady traffic do not count as idle.
constexpr std::chrono::milliseconds kQuietBeforeTuning{50};

// Takes SIGTERM and SIGINT on this thread alone. Threads started later inherit the mask.
class Signals {
 public:
  Signals() {
    sigemptyset(&set_);
    sigaddset(&set_, SIGTERM);
    sigaddset(&set_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &set_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
  }

  // The signal that came within the time, or 0.
  int Wait(std::chrono::milliseconds time) const {
    const timespec timeout{.tv_nsec = std::chrono::nanoseconds(time).count()};
    return std::max(sigtimedwait(&set_, nullptr, &timeout), 0);
  }

 private:
  sigset_t set_{};
};

// This thread is also the memory pools' timer.
int Tick(Core& core, const Signals& signals) {
  const int signal = signals.Wait(std::chrono::milliseconds(20));
  core.receive.Poll(Clock::now());
  core.tensors.Poll(Clock::now());
  core.heap.Poll();
  return signal;
}

void ReportModels(const Core& core) {
  int64_t weight_bytes = 0;
  for (const auto& [name, entry] : core.models.entries()) {
    if (!entry.model) {
      core.log.Write(kError, "model not loaded", {{"model", name}, {"error", entry.error}});
      continue;
    }
    const auto& [difference, skipped] = entry.model->check();
    weight_bytes += entry.model->weight_bytes();
    core.log.Write(kInfo, "model loaded",
                   {{"model", name},
                    {"version", entry.version},
                    {"weights", BytesToString(entry.model->weight_bytes())},
                    {"batched", entry.model->batched() ? "true" : "false"},
                    {"because", entry.model->unbatched()},
                    {"difference_from_cpu", difference ? fmt::format("{:.1e}", *difference) : ""}});
    if (!entry.model->cold().empty()) {
      core.log.Write(
          kWarning,
          "no guess at the model's open sizes fits, so its first call compiles it, unchecked",
          {{"model", name}, {"error", entry.model->cold()}});
    }
    if (!skipped.empty()) {
      core.log.Write(kWarning, "the model is served unchecked",
                     {{"model", name}, {"error", skipped}});
    }
  }
  if (core.models.entries().empty()) {
    core.log.Write(kWarning, "--models holds no NAME.onnx and no NAME/VERSION/model.onnx");
  }
  if (core.device().shares_host_memory() && weight_bytes > core.config.budget.packed()) {
    core.log.Write(
        kWarning,
        fmt::format("the models' weights take {}, but only {} can stay packed, so "
                    "calls that switch models will be slow. See --memory-limit",
                    BytesToString(weight_bytes), BytesToString(core.config.budget.packed())));
  }
}

ModelSettings SettingsOf(const Core& core) {
  const Config& config = core.config;
  const bool gpu = !core.device().shares_host_memory();
  // A CPU gains nothing from float16.
  return {.budget = config.budget,
          .precision = gpu ? config.precision : std::min(config.precision, Precision::kFast),
          .picture_depth = core.device().picture_depth,
          .max_batch = config.max_batch,
          .check = gpu && config.gpu_model_check,
          .threads = config.threads};
}

void Prepare(Core& core) {
  core.engine.Start([&](Runners runners) {
    for (const auto& runner : runners) SelfCheck(*runner);
    if (core.config.models.empty()) return;
    core.models.Load(core.config.models, SettingsOf(core), runners);
    ReportModels(core);
  });
}

void Start(Core& core, const Signals& signals) {
  auto started = std::async(std::launch::async, [&] { Prepare(core); });
  while (started.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    if (signals.Wait({}) == 0) continue;
    core.log.Write(kInfo, "stopped while starting");
    std::_Exit(0);
  }
  started.get();
}

// A batch that is running cannot be interrupted, so the two ways out skip the destructors.
void Drain(Core& core, const Signals& signals) {
  const Time end = Clock::now() + core.config.drain_timeout;
  core.log.Write(kInfo, fmt::format("draining {} calls", core.open_calls.load()));
  while (core.open_calls > 0) {
    if (Clock::now() >= end) {
      core.log.Write(kWarning, fmt::format("--drain-timeout has passed; dropping {} calls",
                                           core.open_calls.load()));
      std::_Exit(core.engine.failure() ? 1 : 0);
    }
    if (const int signal = Tick(core, signals); signal != 0) {
      core.log.Write(kWarning, "stopped at once by a second signal");
      std::_Exit(128 + signal);
    }
  }
}

void ServeMetrics(Core& core) {
  if (core.config.metrics_listen.empty()) return;
  const Address address = CheckAddress("--metrics-listen", core.config.metrics_listen, false);
  const int port = core.ServeMetrics(address.text);
  core.log.Write(kInfo, fmt::format("metrics at http://{}/metrics", address.WithPort(port)));
}

}  // namespace

void Serve(const Config& config, const Log& log) {
  const Signals signals;
  const Address address = CheckAddress("--listen", config.listen, true);
  std::vector<std::string> ops;
  for (const wire::Method& method : wire::Methods()) ops.emplace_back(method.op);
  Core core(config, log, OpenDevice(config, log), ops);
  Service service(core, address);
  ServeMetrics(core);
  if (!core.fallback_reason.empty())
    log.Write(kInfo, "no GPU, so using the CPU: " + core.fallback_reason);
  if (!address.loopback && config.tls_cert.empty() && config.token.empty()) {
    log.Write(kWarning,
              "listening beyond loopback with neither TLS nor a token: anyone who can reach the "
              "port can use this server. See --tls-cert and --token-file");
  }
  if (const int64_t allowed = WithinCgroups(Hardware()).memory_bytes;
      config.budget.total > allowed) {
    log.Write(kWarning,
              fmt::format("--memory-limit is more than the {} that this process may use, so "
                          "overload can get it killed",
                          BytesToString(allowed)));
  }
  Start(core, signals);

  service.SetPhase(Phase::kServing);
  core.engine.TuneWhenIdle(kQuietBeforeTuning);
  const DeviceInfo& device = core.device();
  log.Write(kInfo, fmt::format("listening on {} with {} ({}), memory limit {}",
                               address.WithPort(service.port()), device.name, device.description,
                               BytesToString(config.budget.total)));
  while (Tick(core, signals) == 0 && !core.engine.failure()) {
  }

  service.SetPhase(Phase::kDraining);
  Drain(core, signals);
  if (const auto failure = core.engine.failure()) {
    throw Error(failure->code(), fmt::format("the device is lost: {}", failure->what()));
  }
}

}  // namespace convserve
