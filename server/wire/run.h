#pragma once

#include "convserve/v1/convserve.pb.h"
#include "server/wire/work.h"

namespace convserve::wire {

Decoded DecodeRun(v1::RunRequest& request, Resources& resources);
Decoded DecodeListModels(v1::ListModelsRequest& request, Resources& resources);

}  // namespace convserve::wire
