#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include "server/net/connections.h"
#include "server/pipeline/core.h"

namespace convserve {

// What the calls of one gRPC server share.
struct FrontEnd {
  Core& core;
  Connections connections = {};
};

// Takes a call through the pipeline, or tells it that we lack its method. The reactor frees itself.
grpc::ServerGenericBidiReactor* StartCall(FrontEnd& front_end,
                                          grpc::GenericCallbackServerContext& context);

}  // namespace convserve
