#pragma once

#include <string_view>

#include "server/grpc/call.h"

namespace convserve {

inline constexpr std::string_view kStreamPath = "/inference.GRPCInferenceService/ModelStreamInfer";

// Takes each of a stream's requests through the pipeline as a call of its own, and writes the
// replies in the same order. The reactor frees itself.
grpc::ServerGenericBidiReactor* StartStream(FrontEnd& front_end,
                                            grpc::GenericCallbackServerContext& context);

}  // namespace convserve
