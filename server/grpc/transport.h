#pragma once

// How gRPC is set up, apart from what it serves.

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <thread>

#include "server/scheduler/budget.h"

namespace convserve {

// gRPC's clients look a name up again only when a connection ends, so without a limit they would
// never find a replica that was added. gRPC varies it by a tenth, and lets calls in flight finish.
inline constexpr std::chrono::seconds kConnectionAge{60};

void SetUpTransport(grpc::ServerBuilder& builder, const Budget& budget, bool is_unix);

// After a second with no event, each thread that runs gRPC 1.51's callbacks sleeps for 100 ms, and
// so one call in ten to a quiet server waits for it. The thread returned checks the server's
// health, in process, often enough to prevent that. It must end before the server does.
std::jthread KeepCallbacksAwake(grpc::Server& server);

}  // namespace convserve
