#pragma once

#include <memory>

#include "server/net/address.h"
#include "server/pipeline/core.h"

namespace convserve {

// The gRPC server. It answers from construction on, though health says NOT_SERVING at first.
class Service {
 public:
  Service(Core& core, const Address& address);
  // Cancels the calls that are left, and waits for them.
  ~Service();

  int port() const;
  // Changes what health says and whether calls are accepted, together.
  void SetPhase(Phase phase);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convserve
