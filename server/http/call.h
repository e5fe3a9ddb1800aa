#pragma once

#include <memory>

#include "server/http/server.h"
#include "server/pipeline/core.h"

namespace convserve::http {

// Answers a probe of health, or takes a call through the pipeline.
void StartCall(Core& core, Connections& connections, const std::shared_ptr<Exchange>& exchange);

}  // namespace convserve::http
