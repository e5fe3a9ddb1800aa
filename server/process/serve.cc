#include "server/process/serve.h"

#include <csignal>
#include <cstdlib>
#include <future>

#include "server/grpc/service.h"
#include "server/process/device.h"
#include "server/process/machine.h"
#include "server/process/self_check.h"

namespace convserve {
namespace {

using enum Log::Level;

// Long enough that the gaps in steady traffic do not count as idle.
constexpr std::chrono::milliseconds kQuietBeforeTuning{50};

// Takes SIGTERM, SIGINT and SIGHUP on this thread alone. Threads started later inherit the mask.
class Signals {
 public:
  explicit Signals(const Log& log) : log_(log) {
    sigemptyset(&set_);
    sigaddset(&set_, SIGTERM);
    sigaddset(&set_, SIGINT);
    sigaddset(&set_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
  }

  // The signal to stop that came within the time, or 0.
  int Wait(std::chrono::milliseconds time) const {
    const timespec timeout{.tv_nsec = std::chrono::nanoseconds(time).count()};
    const int signal = sigtimedwait(&set_, nullptr, &timeout);
    if (signal != SIGHUP) return std::max(signal, 0);
    log_.Write(kInfo, "SIGHUP changes nothing; SIGTERM stops the server");
    return 0;
  }

 private:
  const Log& log_;
  sigset_t set_{};
};

// This thread is also the timer of the memory pools and the connections. Loopback can bring tens of
// megabytes between two ticks.
int Tick(Core& core, Service& service, const Signals& signals) {
  const int signal = signals.Wait(std::chrono::milliseconds(10));
  service.Poll();
  core.Poll();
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

void Start(Core& core, Service& service, const Signals& signals) {
  auto started = std::async(std::launch::async, [&] { Prepare(core); });
  while (started.wait_for(Duration{}) != std::future_status::ready) {
    if (Tick(core, service, signals) == 0) continue;
    core.log.Write(kInfo, "stopped while starting");
    std::_Exit(0);
  }
  started.get();
}

// The two early ways out skip the destructors, which would wait for the calls.
void Drain(Core& core, Service& service, const Signals& signals) {
  const Time end = Clock::now() + core.config.drain_timeout;
  core.log.Write(kInfo, fmt::format("draining {} calls", core.open_calls.load()));
  const auto wait_while = [&](const auto& busy) {
    while (busy()) {
      if (const int signal = Tick(core, service, signals); signal != 0) {
        core.log.Write(kWarning, "stopped at once by a second signal");
        std::_Exit(128 + signal);
      }
    }
  };
  const auto draining = [&] { return core.open_calls > 0 || service.Delivering(); };
  bool drained = false;
  wait_while([&] { return !(drained = !draining()) && Clock::now() < end; });
  if (!drained) {
    core.log.Write(kWarning, fmt::format("--drain-timeout has passed; dropping {} calls, and any "
                                         "reply that is still on its way",
                                         core.open_calls.load()));
    std::_Exit(core.engine.failure() ? 1 : 0);
  }
  const auto closed = std::async(std::launch::async, [&] { service.Close(end); });
  wait_while([&] { return closed.wait_for(Duration{}) != std::future_status::ready; });
}

void ServeMetrics(Core& core) {
  if (core.config.metrics_listen.empty()) return;
  // The metrics' HTTP server does not tell why it cannot listen, so the address is tried first.
  const std::string& given = core.config.metrics_listen;
  const std::string tried = Port("--metrics-listen", given, false).address();
  const std::string host = tried.substr(0, tried.rfind(':') + 1);
  const int port = core.ServeMetrics(host + given.substr(given.rfind(':') + 1));
  core.log.Write(kInfo, fmt::format("metrics at http://{}{}/metrics", host, port));
}

}  // namespace

void Serve(const Config& config, const Log& log) {
  const Signals signals(log);
  const Port port("--listen", config.listen, true);
  Core core(config, log, OpenDevice(config, log));
  Service service(core, port);
  ServeMetrics(core);
  if (!core.fallback_reason.empty())
    log.Write(kInfo, "no GPU, so using the CPU: " + core.fallback_reason);
  if (!port.loopback() && config.tls_cert.empty() && config.token.empty()) {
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
  Start(core, service, signals);

  service.SetPhase(Phase::kServing);
  core.engine.TuneWhenIdle(kQuietBeforeTuning);
  const DeviceInfo& device = core.device();
  log.Write(kInfo,
            fmt::format("listening on {} with {} ({}), memory limit {}", port.address(),
                        device.name, device.description, BytesToString(config.budget.total)));
  while (Tick(core, service, signals) == 0 && !core.engine.failure()) {
  }

  service.SetPhase(Phase::kDraining);
  Drain(core, service, signals);
  if (const auto failure = core.engine.failure()) {
    throw Error(failure->code(), fmt::format("the device is lost: {}", failure->what()));
  }
}

}  // namespace convserve
