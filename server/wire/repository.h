#pragma once

// The Open Inference Protocol's requests about the repository and its statistics.

#include "inference/inference.pb.h"
#include "server/wire/work.h"

namespace convserve::wire {

Decoded DecodeIndex(inference::RepositoryIndexRequest& request, Resources& resources);
Decoded DecodeLoad(inference::RepositoryModelLoadRequest& request, Resources& resources);
Decoded DecodeUnload(inference::RepositoryModelUnloadRequest& request, Resources& resources);
Decoded DecodeStatistics(inference::ModelStatisticsRequest& request, Resources& resources);

}  // namespace convserve::wire
