#include "kernels/runtime/step.h"

#include <algorithm>
#include <array>
#include <utility>

namespace convserve {

Packing Verbatim(std::span<const TensorType> constants) {
  Packing packing{.pack = [](std::span<const Tensor> tensors, std::byte* packed) {
    for (const Tensor& tensor : tensors) {
      packed = std::copy_n(tensor.data, tensor.type.bytes(), packed);
    }
  }};
  for (const TensorType& constant : constants) packing.bytes += constant.bytes();
  return packing;
}

Packing SourcesOf(const Resize& op, const TensorType& input) {
  const size_t count = op.size.height + op.size.width;
  return {.bytes = static_cast<int64_t>(count * sizeof(ResizeSource)),
          .layout = ToString(Shape{input.height(), input.width()}),
          .pack = [=](std::span<const Tensor> /*constants*/, std::byte* packed) {
            op.FindSources({input.height(), input.width()},
                           {reinterpret_cast<ResizeSource*>(packed), count});
          }};
}

void StepChain::Add(Step step, int64_t output_bytes) {
  steps_.push_back(std::move(step));
  output_bytes_.push_back(RoundUp(output_bytes, kAlignment));
}

void StepChain::AddInPlace(Step step) {
  steps_.back().run = [first = std::move(steps_.back().run),
                       second = std::move(step.run)](StepArguments arguments) {
    first(arguments);
    arguments.inputs[0] = arguments.output;
    second(arguments);
  };
}

Step StepChain::Build() && {
  if (steps_.size() == 1) return std::move(steps_.front());

  // The scratch holds two buffers that the steps write in turn, and then their own scratch.
  Step chain;
  std::array<int64_t, 2> buffers{};
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (i + 1 < steps_.size()) buffers[i % 2] = std::max(buffers[i % 2], output_bytes_[i]);
    chain.scratch_bytes = std::max(chain.scratch_bytes, steps_[i].scratch_bytes);
    if (steps_[i].packing.pack) chain.packing = std::move(steps_[i].packing);
    if (steps_[i].outdated) {
      chain.outdated = std::move(steps_[i].outdated);
      chain.tunable = std::move(steps_[i].tunable);
    }
  }
  chain.scratch_bytes += buffers[0] + buffers[1];
  chain.run = [steps = std::move(steps_), buffers](const StepArguments& whole) {
    StepArguments link = whole;
    link.scratch = whole.scratch + buffers[0] + buffers[1];
    for (size_t i = 0; i < steps.size(); ++i) {
      link.output =
          i + 1 == steps.size() ? whole.output : whole.scratch + (i % 2 == 0 ? 0 : buffers[0]);
      steps[i].run(link);
      link.inputs[0] = link.output;
    }
  };
  return chain;
}

}  // namespace convserve
