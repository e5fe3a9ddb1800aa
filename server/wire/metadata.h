#pragma once

// The Open Inference Protocol's requests about the server and its models.

#include "inference/inference.pb.h"
#include "server/wire/work.h"

namespace convserve::wire {

Decoded DecodeServerMetadata(inference::ServerMetadataRequest& request, Resources& resources);
Decoded DecodeModelReady(inference::ModelReadyRequest& request, Resources& resources);
Decoded DecodeModelMetadata(inference::ModelMetadataRequest& request, Resources& resources);
Decoded DecodeModelConfig(inference::ModelConfigRequest& request, Resources& resources);

}  // namespace convserve::wire
