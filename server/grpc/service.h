#pragma once

#include <memory>

#include "server/net/port.h"
#include "server/pipeline/core.h"

namespace convserve {

// The gRPC server. It answers from construction on, though health says NOT_SERVING at first.
class Service {
 public:
  Service(Core& core, const Port& port);
  ~Service();

  // Changes what health says and whether calls are accepted, together.
  void SetPhase(Phase phase);
  // Judges the transfers that are under way, and tells watchers of health. Call it often.
  // The bytes that it takes and returns are those of Connections::Poll.
  int64_t Poll(int64_t allowance);

  // Whether replies are still on their way, though their calls have ended.
  bool Delivering() const;
  // Closes each connection once its caller has confirmed that it read all, or at `latest`.
  void Close(Time latest);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convserve
