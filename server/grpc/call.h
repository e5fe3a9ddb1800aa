#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <cstddef>

#include "server/pipeline/core.h"

namespace convserve {

// Takes one call of wire::Methods()[method] from its headers to its reply: reserve, read, decode,
// reserve, compute, encode. The reactor frees itself.
grpc::ServerGenericBidiReactor* StartCall(Core& core, size_t method,
                                          grpc::GenericCallbackServerContext& context);

}  // namespace convserve
