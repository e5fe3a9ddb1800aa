#pragma once

#include <functional>
#include <stop_token>
#include <thread>

#include "server/net/connections.h"
#include "server/net/port.h"
#include "server/telemetry/log.h"

namespace convserve {

// Accepts a port's connections on a thread of its own, until it is destroyed. gRPC's own listener
// tells nothing of a connection's progress, and stops for good when descriptors run out.
class Listener {
 public:
  // `adopt` becomes the owner of each descriptor, which `connections` knows by then.
  Listener(const Port& port, Connections& connections, const Log& log,
           std::function<void(int descriptor)> adopt);

 private:
  void Run(const std::stop_token& stop);
  // The reason why not, as errno has it, or 0.
  int Accept();

  const Port& port_;
  Connections& connections_;
  const Log& log_;
  const std::function<void(int)> adopt_;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace convserve
