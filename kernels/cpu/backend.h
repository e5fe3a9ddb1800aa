#pragma once

#include <memory>

#include "kernels/runtime/backend.h"

namespace convserve::cpu {

// A back end that computes on up to `threads` threads, the calling one among them.
std::unique_ptr<Backend> MakeBackend(int threads);

}  // namespace convserve::cpu
