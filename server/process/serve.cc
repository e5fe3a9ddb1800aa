#include "server/process/serve.h"

#include <csignal>
#include <cstdlib>
#include <future>
#include <optional>

#include "server/grpc/service.h"
#include "server/http/call.h"
#include "server/http/metrics_page.h"
#include "server/process/check.h"
#include "server/process/device.h"
#include "server/process/machine.h"

namespace convserve {
namespace {

using enum Log::Level;

// Long enough that the gaps in steady traffic do not count as idle.
constexpr std::chrono::milliseconds kQuietBeforeTuning{50};

// Takes SIGTERM, SIGINT and SIGHUP on this thread alone. Threads started later inherit the mask.
class Signals {
 public:
  Signals() {
    sigemptyset(&set_);
    sigaddset(&set_, SIGTERM);
    sigaddset(&set_, SIGINT);
    sigaddset(&set_, SIGHUP);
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

// gRPC, and HTTP if it is on.
class FrontEnds {
 public:
  FrontEnds(Core& core, const Port& port) : grpc(core, port), core_(core) {
    const Config& config = core.config;
    if (config.http_listen.empty()) return;
    http_port_.emplace("--http-listen", config.http_listen, false);
    http_.emplace(*http_port_, config, std::max(config.threads / 4, 1), core.log,
                  [&core](Connections& connections, const auto& exchange) {
                    http::StartCall(core, connections, exchange);
                  });
    core.log.Write(kInfo, fmt::format("HTTP at {}://{}", config.tls_cert.empty() ? "http" : "https",
                                      http_port_->address()));
  }

  void Poll() {
    const int64_t allowance = core_.UnreadAllowance();
    const int64_t unread = http_ ? http_->connections().Poll(Clock::now(), allowance) : 0;
    core_.unread_bytes = unread + grpc.Poll(allowance - unread);
  }

  bool Delivering() {
    return grpc.Delivering() || (http_ && http_->connections().Delivering(Clock::now()));
  }

  bool http_beyond_loopback() const { return http_port_ && !http_port_->loopback(); }

  Service grpc;

 private:
  Core& core_;
  std::optional<Port> http_port_;
  std::optional<http::Server> http_;
};

// Returns the signal to stop, or 0.
//
// This thread is also the timer of the memory pools and the connections. Loopback can bring tens of
// megabytes between two ticks.
int Tick(Core& core, FrontEnds& front_ends, const Signals& signals) {
  const int signal = signals.Wait(std::chrono::milliseconds(10));
  front_ends.Poll();
  core.Poll();
  if (signal != SIGHUP) return signal;
  core.log.Write(kInfo, core.config.models.empty() ? "SIGHUP changes nothing without --models"
                                                   : "SIGHUP: looking at --models");
  core.repository.Refresh();
  return 0;
}

void Start(Core& core, FrontEnds& front_ends, const Signals& signals) {
  auto started = std::async(std::launch::async, [&] { Prepare(core); });
  while (started.wait_for(Duration{}) != std::future_status::ready) {
    if (Tick(core, front_ends, signals) == 0) continue;
    core.log.Write(kInfo, "stopped while starting");
    std::_Exit(0);
  }
  started.get();
}

// The two early ways out skip the destructors, which would wait for the calls.
void Drain(Core& core, FrontEnds& front_ends, const Signals& signals) {
  const Time end = Clock::now() + core.config.drain_timeout;
  core.log.Write(kInfo, fmt::format("draining {} calls", core.open_calls.load()));
  const auto wait_while = [&](const auto& busy) {
    while (busy()) {
      if (const int signal = Tick(core, front_ends, signals); signal != 0) {
        core.log.Write(kWarning, "stopped at once by a second signal");
        std::_Exit(128 + signal);
      }
    }
  };
  const auto draining = [&] { return core.open_calls > 0 || front_ends.Delivering(); };
  bool drained = false;
  wait_while([&] { return !(drained = !draining()) && Clock::now() < end; });
  if (!drained) {
    core.log.Write(kWarning, fmt::format("--drain-timeout has passed; dropping {} calls, and any "
                                         "reply that is still on its way",
                                         core.open_calls.load()));
    std::_Exit(core.engine.failure() ? 1 : 0);
  }
  const auto closed = std::async(std::launch::async, [&] { front_ends.grpc.Close(end); });
  wait_while([&] { return closed.wait_for(Duration{}) != std::future_status::ready; });
}

}  // namespace

void Serve(const Config& config, const Log& log) {
  const Signals signals;
  const Port port("--listen", config.listen, true);
  Core core(config, log, OpenDevice(config, log));
  FrontEnds front_ends(core, port);
  std::optional<Port> metrics_port;
  std::optional<http::Server> metrics_page;
  if (!config.metrics_listen.empty()) {
    metrics_port.emplace("--metrics-listen", config.metrics_listen, false);
    metrics_page.emplace(*metrics_port, Config(), 1, log,
                         http::MetricsPage([&] { return core.MetricsText(); }));
    log.Write(kInfo, fmt::format("metrics at http://{}/metrics", metrics_port->address()));
  }
  if (!core.fallback_reason.empty())
    log.Write(kInfo, "no GPU, so using the CPU: " + core.fallback_reason);
  if ((!port.loopback() || front_ends.http_beyond_loopback()) && config.tls_cert.empty() &&
      config.token.empty()) {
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
  Start(core, front_ends, signals);

  front_ends.grpc.SetPhase(Phase::kServing);
  core.engine.TuneWhenIdle(kQuietBeforeTuning);
  const DeviceInfo& device = core.device();
  log.Write(kInfo,
            fmt::format("listening on {} with {} ({}), memory limit {}", port.address(),
                        device.name, device.description, BytesToString(config.budget.total)));
  while (Tick(core, front_ends, signals) == 0 && !core.engine.failure()) {
  }

  front_ends.grpc.SetPhase(Phase::kDraining);
  Drain(core, front_ends, signals);
  if (const auto failure = core.engine.failure()) {
    throw Error(failure->code(), fmt::format("the device is lost: {}", failure->what()));
  }
}

}  // namespace convserve
