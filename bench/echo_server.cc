// The most that gRPC allows: a server that sends each request back, set up as ours is.
//
//   echo-server [wide]    prints its port. `wide` gives gRPC back its own flow control, which lets
//                         requests in before they are asked for.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>

#include <iostream>

#include "server/grpc/transport.h"
#include "server/pipeline/heap.h"

namespace {

class Echo final : public grpc::ServerGenericBidiReactor {
 public:
  Echo() { StartRead(&message_); }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::CANCELLED);
    StartWriteAndFinish(&message_, {}, grpc::Status::OK);
  }
  void OnDone() override { delete this; }

  grpc::ByteBuffer message_;
};

class EchoService final : public grpc::CallbackGenericService {
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* /*context*/) override {
    return new Echo;
  }
};

}  // namespace

int main(int argc, char** /*argv*/) {
  const convserve::Budget budget{int64_t{8} << 30};
  convserve::KeepFreedMemory(budget);
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(budget.max_request());
  if (argc == 1) convserve::SetUpTransport(builder, budget);
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  EchoService service;
  builder.RegisterCallbackGenericService(&service);
  const auto server = builder.BuildAndStart();
  const std::jthread heartbeat = convserve::KeepCallbacksAwake(*server);
  std::cout << port << std::endl;
  server->Wait();
}
