// Runs the op suite on the CUDA back end, against the stand-ins.
//
//   ops_cuda_host_test [--gtest_...] ARCHITECTURE [isolated] [wide] [loses-nan]
//
// `isolated` gives each operand of a step an allocation of its exact size. `wide` chooses, for all
// sizes, what is otherwise for huge ones: 64-bit indices, no cuDNN, and transfers in many chunks.
// With `loses-nan`, cuDNN's engines do so in a fused relu.

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cuda/backend.h"
#include "tests/kernels/cuda/stand_in/machine.h"
#include "tests/support/altered_backend.h"
#include "tests/support/backend.h"

namespace convserve::testing {
namespace {

std::vector<std::string> words;

bool Asked(const char* word) { return std::ranges::count(words, word) > 0; }

void Copy(Stream& stream, const std::byte* from, std::byte* to, int64_t count) {
  std::vector<std::byte> bytes(count);
  stream.Download(from, std::array{std::span(bytes)});
  stream.Wait();
  stream.Upload(std::array{std::span(std::as_const(bytes))}, to);
}

// An arena is one allocation, within which a sanitizer cannot see a step leave its tensors.
void Isolate(Step& step, const AlteredBackend::Site& site) {
  step.run = [&backend = site.backend, &stream = site.stream, inner = step,
              types = std::vector(site.operands.begin(), site.operands.end()),
              output = site.output](const StepArguments& shared) {
    // Only flat, elementwise work is planned for more rows than it runs on.
    const bool whole = output.shape.empty() || shared.rows == output.batch();
    const auto bytes = [&](const TensorType& type) {
      return whole ? type.bytes() : std::min(type.bytes(), shared.rows * SizeOf(type.dtype));
    };
    StepArguments isolated = shared;
    std::vector<Buffer> held;
    for (size_t i = 0; i < shared.inputs.size(); ++i) {
      isolated.inputs[i] = held.emplace_back(backend.Allocate(bytes(types[i]))).get();
      Copy(stream, shared.inputs[i], held.back().get(), bytes(types[i]));
    }
    isolated.scratch = held.emplace_back(backend.Allocate(inner.scratch_bytes)).get();
    isolated.output = held.emplace_back(backend.Allocate(bytes(output))).get();
    inner.run(isolated);
    Copy(stream, isolated.output, shared.output, bytes(output));
  };
}

class IsolatingBackend : public AlteredBackend {
 public:
  explicit IsolatingBackend(std::unique_ptr<Backend> inner)
      : AlteredBackend(std::move(inner), Isolate) {}

  // So that a step's tensors end with the batch.
  int64_t PlannedSamples(int64_t samples) const override { return samples; }
};

}  // namespace

std::unique_ptr<Backend> MakeTestBackend() {
  // Isolation allocates, which a capture forbids. Small buffers keep each test's start short.
  cuda::Options options{.replay = !Asked("isolated"), .staging_bytes = 1 << 20};
  if (Asked("wide")) {
    options.narrow_limit = 0;
    options.staging_bytes = 10'001;
  }
  auto backend = cuda::MakeBackend(0, options);
  return Asked("isolated") ? std::make_unique<IsolatingBackend>(std::move(backend))
                           : std::move(backend);
}

}  // namespace convserve::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  convserve::testing::words.assign(argv + 1, argv + argc);
  const convserve::stand_in::Quirks quirks{.loses_nan = convserve::testing::Asked("loses-nan")};
  convserve::stand_in::Install(
      {.architecture = argc > 1 ? std::stoi(argv[1]) : 90, .quirks = [=](int) { return quirks; }});
  return RUN_ALL_TESTS();
}
