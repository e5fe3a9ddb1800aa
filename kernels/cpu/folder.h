#pragma once

#include <cstdint>

#include "kernels/graph/graph.h"

namespace convserve::cpu {

// Folds on the calling thread. It refuses to make more than `bytes` of constants in all, or to
// spend more than a moment on them.
Folder MakeFolder(int64_t bytes);

}  // namespace convserve::cpu
