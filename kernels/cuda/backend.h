#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/runtime/backend.h"

namespace convserve::cuda {

// The reason, if there is no GPU at all: no driver, no device, or a build without CUDA. A GPU that
// is there but cannot be used, as under a driver that is too old, throws Error with the cause.
std::optional<std::string> WhyNoGpu();

// A back end on GPU `index`, with a stream, a cuDNN handle and staging memory of its own. Throws
// Error with the cause if that GPU is absent or cannot be used.
std::unique_ptr<Backend> MakeBackend(int index);

}  // namespace convserve::cuda
