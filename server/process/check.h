#pragma once

#include "server/pipeline/core.h"

namespace convserve {

// Runs the self-check on each worker, and loads the models.
void Prepare(Core& core);

// Loads and warms the models as a server would, and prints a line for each version. Returns whether
// there is one, and none is refused.
bool CheckModels(const Config& config, const Log& log);

}  // namespace convserve
