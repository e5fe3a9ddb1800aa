#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>

#include "server/net/connections.h"
#include "server/pipeline/core.h"

namespace convserve {

// What the calls of one gRPC server share.
struct FrontEnd {
  Core& core;
  Connections connections = {};
  // When the large replies so far will have reached even the slowest callers that we wait for.
  std::atomic<Time> delivered_by = Time::min();
};

// Takes a call through the pipeline, or tells it that we lack its method. The reactor frees itself.
grpc::ServerGenericBidiReactor* StartCall(FrontEnd& front_end,
                                          grpc::GenericCallbackServerContext& context);

}  // namespace convserve
