#include "server/grpc/service.h"

#include <grpc/grpc.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "server/grpc/call.h"
#include "server/grpc/credentials.h"
#include "server/grpc/status_calls.h"
#include "server/grpc/stream.h"
#include "server/grpc/transport.h"
#include "server/net/listener.h"

namespace convserve {

struct Service::State final : grpc::CallbackGenericService {
  explicit State(Core& core) : front_end{core}, status(front_end) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    if (context->method() == kStreamPath) return StartStream(front_end, *context);
    const StatusMethod* method = FindStatusMethod(context->method());
    return method != nullptr ? status.Start(*method, *context) : StartCall(front_end, *context);
  }

  FrontEnd front_end;
  StatusCalls status;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
  std::optional<Listener> listener;
  std::jthread heartbeat;
  bool ready = false;
};

Service::Service(Core& core, const Port& port) : state_(std::make_unique<State>(core)) {
  // Never undone. Shutting the library down waits ten seconds for a poller, once a write has
  // blocked.
  grpc_init();
  grpc::ServerBuilder builder;
  SetUpTransport(builder, core.config.budget, port.is_unix());
  state_->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      Credentials(core.config));
  builder.RegisterCallbackGenericService(state_.get());
  state_->server = builder.BuildAndStart();
  if (!state_->server) Refuse("gRPC cannot start; --log-level debug shows why");
  state_->listener.emplace(port, state_->front_end.connections, core.log, [this](int descriptor) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = descriptor;
    state_->acceptor->HandleNewConnection(&connection);
  });
  state_->heartbeat = KeepCallbacksAwake(*state_->server);
}

Service::~Service() { Close(Clock::now()); }

void Service::SetPhase(Phase phase) {
  state_->front_end.core.phase = phase;
  state_->status.Announce();
}

int64_t Service::Poll(int64_t allowance) {
  Core& core = state_->front_end.core;
  const bool ready = core.ready();
  if (std::exchange(state_->ready, ready) != ready) state_->status.Announce();
  return state_->front_end.connections.Poll(Clock::now(), allowance);
}

bool Service::Delivering() const { return state_->front_end.connections.Delivering(Clock::now()); }

// gRPC pings each caller, and the answer shows that a proxy has passed on all that came before. An
// idle client may take seconds to answer, so it is waited for only while a reply could be on its
// way.
void Service::Close(Time latest) {
  state_->listener.reset();
  state_->heartbeat = {};
  state_->status.EndStreams();
  const Time now = Clock::now();
  const Time end = std::max(std::min(state_->front_end.connections.delivered_by(), latest),
                            now + std::chrono::seconds(1));
  state_->server->Shutdown(std::chrono::system_clock::now() + (end - now));
}

}  // namespace convserve
