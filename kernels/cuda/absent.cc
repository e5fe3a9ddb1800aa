// Takes the CUDA back end's place in a build for the CPU alone.

#include "kernels/cuda/backend.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {

constexpr const char* kReason = "this server was built without CUDA";

std::optional<std::string> WhyNoGpu() { return kReason; }

std::unique_ptr<Backend> MakeBackend(int /*index*/, const Options& /*options*/) {
  throw Error(ErrorCode::kUnavailable, kReason);
}

}  // namespace convserve::cuda
