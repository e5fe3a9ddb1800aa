#pragma once

// How gRPC is set up, apart from what it serves.

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <thread>

#include "server/scheduler/budget.h"

namespace convserve {

void SetUpTransport(grpc::ServerBuilder& builder, const Budget& budget);

// After a second with no event, each thread that runs gRPC 1.51's callbacks sleeps for 100 ms, and
// so one call in ten to a quiet server waits for it. The thread returned checks the server's
// health, in process, often enough to prevent that. It must end before the server does.
std::jthread KeepCallbacksAwake(grpc::Server& server);

}  // namespace convserve
