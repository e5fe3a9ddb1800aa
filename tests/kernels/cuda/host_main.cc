// Runs the op suite on the CUDA back end, against the stand-ins.
//
//   ops_cuda_host_test [--gtest_...] ARCHITECTURE [isolated] [wide]
//
// `isolated` gives each operand of a step an allocation of its exact size. `wide` chooses, for all
// sizes, what is otherwise for huge ones: 64-bit indices, no cuDNN, and transfers in many chunks.

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cuda/limits.h"
#include "tests/kernels/cuda/stand_in/machine.h"
#include "tests/support/backend.h"
#include "tests/support/forwarding_backend.h"

namespace convserve::testing {
namespace {

std::vector<std::string> words;

bool Asked(const char* word) { return std::ranges::count(words, word) > 0; }

// An arena is one allocation, within which a sanitizer cannot see a step leave its tensors.
class IsolatingBackend : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  // So that a step's tensors end with the batch.
  int64_t PlannedSamples(int64_t samples) const override { return samples; }

  Step Prepare(const Op& op, Operands operands, const TensorType& output) override {
    Step step = ForwardingBackend::Prepare(op, operands, output);
    step.run = [this, inner = step, types = std::vector(operands.begin(), operands.end()),
                output](const StepArguments& shared) {
      // Only flat, elementwise work is planned for more rows than it runs on.
      const bool whole = output.shape.empty() || shared.rows == output.batch();
      const auto bytes = [&](const TensorType& type) {
        return whole ? type.bytes() : std::min(type.bytes(), shared.rows * SizeOf(type.dtype));
      };
      StepArguments isolated = shared;
      std::vector<Buffer> held;
      for (size_t i = 0; i < shared.inputs.size(); ++i) {
        isolated.inputs[i] = held.emplace_back(Allocate(bytes(types[i]))).get();
        Copy(shared.inputs[i], held.back().get(), bytes(types[i]));
      }
      isolated.scratch = held.emplace_back(Allocate(inner.scratch_bytes)).get();
      isolated.output = held.emplace_back(Allocate(bytes(output))).get();
      inner.run(isolated);
      Copy(isolated.output, shared.output, bytes(output));
    };
    return step;
  }

 private:
  void Copy(const std::byte* from, std::byte* to, int64_t count) {
    std::vector<std::byte> bytes(count);
    Download(from, std::array{std::span(bytes)});
    Upload(std::array{std::span(std::as_const(bytes))}, to);
  }
};

}  // namespace

std::unique_ptr<Backend> MakeTestBackend() {
  auto backend = cuda::MakeBackend(
      0, Asked("wide") ? cuda::Limits{.narrow_limit = 0, .staging_bytes = 10'001} : cuda::Limits{});
  return Asked("isolated") ? std::make_unique<IsolatingBackend>(std::move(backend))
                           : std::move(backend);
}

}  // namespace convserve::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  convserve::testing::words.assign(argv + 1, argv + argc);
  if (argc > 1) convserve::stand_in::Install({.architecture = std::stoi(argv[1])});
  return RUN_ALL_TESTS();
}
