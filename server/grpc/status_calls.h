#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "server/grpc/call.h"
#include "server/grpc/status_methods.h"

namespace convserve {

// Serves the status methods, within limits of their own on the size of a request and the number of
// streams. Thread-safe.
class StatusCalls {
 public:
  explicit StatusCalls(FrontEnd& front_end) : front_end_(front_end) {}

  // The reactor frees itself.
  grpc::ServerGenericBidiReactor* Start(const StatusMethod& method,
                                        grpc::GenericCallbackServerContext& context);

  // Tells the watchers whose answer has changed.
  void Announce();
  // Streams would otherwise hold up the server's shutdown.
  void EndStreams();

 private:
  class Reactor;

  FrontEnd& front_end_;
  std::atomic<bool> full_ = false;
  std::mutex mutex_;  // Guards what follows, and the reactors.
  std::set<Reactor*> streams_;
  bool ended_ = false;
};

}  // namespace convserve
