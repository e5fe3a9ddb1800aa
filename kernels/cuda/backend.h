#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/cuda/options.h"
#include "kernels/runtime/backend.h"

namespace convserve::cuda {

// The reason, if there is no GPU at all: no driver, no device, or a build without CUDA. A GPU that
// is there but cannot be used, as under a driver that is too old, throws Error with the cause.
std::optional<std::string> WhyNoGpu();

// A back end on GPU `index`. Throws Error with the cause if that GPU is absent or cannot be used,
// or if a library that cuDNN needs is missing.
std::unique_ptr<Backend> MakeBackend(int index, const Options& options = {});

}  // namespace convserve::cuda
