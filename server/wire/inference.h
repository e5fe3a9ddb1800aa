#pragma once

// The Open Inference Protocol's call of a model.

#include <functional>
#include <span>

#include "inference/inference.pb.h"
#include "server/wire/work.h"

namespace convserve::wire {

// Makes a reply of the outputs' bytes. Those of an output in shared memory are empty.
using InferWriter = std::function<Reply(std::span<const Reply> outputs)>;
// Is given all of the response but those bytes, and adds what its writer will take to
// `reply_bytes`.
using InferFormat =
    std::function<InferWriter(const inference::ModelInferResponse& header, int64_t& reply_bytes)>;

Decoded DecodeInfer(inference::ModelInferRequest& request, Resources& resources,
                    const InferFormat& format);
// The reply is a ModelInferResponse.
Decoded DecodeModelInfer(inference::ModelInferRequest& request, Resources& resources);

}  // namespace convserve::wire
