#include "kernels/cuda/depthwise.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/steps.h"
#include "kernels/tensor/element.h"

namespace convserve::cuda {
namespace {

// The weight as [taps, channels], and at `bias_offset` the bias as float32.
void Pack(std::span<const Tensor> constants, int64_t bias_offset, std::byte* packed) {
  const Tensor& weight = constants[0];
  const int64_t channels = weight.type.shape[0];
  const int64_t taps = weight.type.row_elements();
  const int64_t size = SizeOf(weight.type.dtype);
  for (int64_t i = 0; i < channels * taps; ++i) {
    std::memcpy(packed + (i % taps * channels + i / taps) * size, weight.data + i * size, size);
  }
  if (constants.size() == 1) return;
  const Tensor& bias = constants[1];
  VisitFloat(bias.type.dtype, [&]<typename T>(std::type_identity<T>) {
    std::transform(bias.as<T>(), bias.as<T>() + channels, As<float>(packed + bias_offset),
                   Convert<float, T>);
  });
}

}  // namespace

std::optional<Step> DepthwiseStep(const Conv2d& op, Operands operands, bool residual,
                                  const TensorType& output, Queue queue) {
  const int64_t channels = op.convolution.groups;
  const Geometry geometry = op.convolution.Slide(operands[0], operands[1]);
  const TensorType input = operands[0].With(Format::kChannelsLast);
  const TensorType result = output.With(Format::kChannelsLast);
  if (channels == 1 || input.channels() != channels || output.channels() != channels ||
      (residual && !SameOrder(result, output)) ||
      std::max({input.elements(), output.elements(), geometry.height.padded(),
                geometry.width.padded()}) > queue.narrow_limit) {
    return std::nullopt;
  }

  const int64_t bias_offset = RoundUp(operands[1].bytes(), kAlignment);
  Step step{[=](const StepArguments& arguments) {
    LaunchDepthwise(queue, {arguments.rows, geometry, channels, 1, 1}, op.activation, output.dtype,
                    arguments.inputs[0], arguments.packed,
                    As<float>(arguments.packed + bias_offset),
                    residual ? arguments.inputs[1] : nullptr, arguments.output);
  }};
  step.packing = {.bytes = bias_offset + channels * int64_t{sizeof(float)},
                  .layout = "depthwise",
                  .pack = [=](std::span<const Tensor> constants, std::byte* packed) {
                    Pack(constants, bias_offset, packed);
                  }};

  StepChain chain;
  AddConversion(chain, operands[0], input, queue);
  chain.Add(std::move(step), result.bytes());
  AddConversion(chain, result, output, queue);
  return std::move(chain).Build();
}

}  // namespace convserve::cuda
