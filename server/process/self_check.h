#pragma once

#include "kernels/runtime/runner.h"

namespace convserve {

// Runs a few small ops whose answers are known. Throws Error, naming the op, if one is wrong.
void SelfCheck(Runner& runner);

}  // namespace convserve
