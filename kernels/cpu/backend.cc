#include "kernels/cpu/backend.h"

#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>

#include "kernels/cpu/onednn.h"
#include "kernels/cpu/steps.h"
#include "kernels/runtime/host.h"

namespace convserve::cpu {
namespace {

// A batch that leaves the cores' own caches is slower than its samples one by one.
constexpr int64_t kBatchBytesPerThread = 1 << 20;
constexpr int64_t kLeastBatchBytes = 2 << 20;

class CpuBackend final : public HostBackend {
 public:
  explicit CpuBackend(int threads)
      : HostBackend({.name = "cpu",
                     .description =
                         fmt::format("{} thread{}, {}, oneDNN {}", threads, threads == 1 ? "" : "s",
                                     hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()),
                                     OneDnnVersion()),
                     .batch_bytes = std::max(kLeastBatchBytes, threads * kBatchBytesPerThread)}),
        threads_{threads} {}

  Step Prepare(const Op& op, Operands operands, const TensorType& output) override {
    return std::visit(
        [&](const auto& attributes) {
          return cpu::Prepare(attributes, operands, output, threads_);
        },
        op);
  }

 private:
  Threads threads_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(int threads) { return std::make_unique<CpuBackend>(threads); }

}  // namespace convserve::cpu
