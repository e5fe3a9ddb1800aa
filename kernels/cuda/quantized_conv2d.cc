// Quantized convolution runs on our own kernels. cuDNN takes no zero points and no uint8 weights,
// and offers int32 results only from its general engines, without tensor cores.

#include <algorithm>
#include <utility>

#include "kernels/cuda/channels.h"
#include "kernels/cuda/steps.h"

namespace convserve::cuda {
namespace {

// With fewer filters in a group most of a tile is empty, so padding channels for it does not pay.
constexpr int64_t kLeastTiledFilters = 8;

// What turns a value of `dtype` into an int8.
int32_t ShiftOf(DType dtype) { return dtype == DType::kUInt8 ? 128 : 0; }

// sum((x - x0) * (w - w0)) is sum(x * w) - w0 * sum(x) - x0 * sum(w - w0), whose last term is known
// beforehand. The new channels of a filter hold its w0, which is its zero.
void Pack(const QuantizedConv2d& op, DType input, const TensorType& padded,
          std::span<const Tensor> constants, int8_t* weights, QuantizedFilter* filters) {
  const Tensor& weight = constants[0];
  const int64_t terms = padded.row_elements();
  const int32_t shift = ShiftOf(weight.type.dtype);
  for (int64_t k = 0; k < padded.shape[0]; ++k) {
    filters[k].zero_point = op.WeightZeroPoint(k) - shift;
    filters[k].bias = constants.size() == 2 ? constants[1].as<int32_t>()[k] : 0;
    filters[k].multiplier = op.requantization ? op.requantization->Multiplier(k) : 0;
    std::fill_n(weights + k * terms, terms, filters[k].zero_point);
  }
  const int32_t x_zero_point = op.x_zero_point - ShiftOf(input);
  ForEachWeight(weight.type, padded.channels(), [&](int64_t k, int64_t from, int64_t to) {
    weights[to] = static_cast<int8_t>(weight.as<uint8_t>()[from] - shift);
    filters[k].offset -= x_zero_point * (weights[to] - filters[k].zero_point);
  });
}

}  // namespace

Step Prepare(const QuantizedConv2d& op, Operands operands, const TensorType& output,
             Context context) {
  const DType dtype = operands[0].dtype;
  const int64_t groups = op.convolution.groups;
  const int64_t filters = output.channels() / groups;
  int64_t depth = operands[1].channels();
  if (filters >= kLeastTiledFilters) depth = PaddedDepth(dtype, depth, groups);
  const TensorType weight = WithChannels(operands[1], DType::kInt8, depth);
  const int64_t filters_offset = RoundUp(weight.bytes(), kAlignment);

  const Geometry geometry = op.convolution.Slide(operands[0], operands[1]);
  Quantization quantization{dtype, op.x_zero_point, output.dtype};
  if (op.requantization) {
    quantization.to_zero_point = op.requantization->y_zero_point;
    quantization.rounding = op.requantization->rounding;
  }
  Step step{[=](const StepArguments& arguments) {
    LaunchQuantizedConvolution(context.queue, {arguments.rows, geometry, groups, depth, filters},
                               quantization, arguments.inputs[0], As<int8_t>(arguments.packed),
                               As<QuantizedFilter>(arguments.packed + filters_offset),
                               arguments.output);
  }};
  step.packing = {.bytes = filters_offset + output.channels() * int64_t{sizeof(QuantizedFilter)},
                  .layout = ToString(weight),
                  .pack = [=](std::span<const Tensor> constants, std::byte* packed) {
                    Pack(op, dtype, weight, constants, As<int8_t>(packed),
                         As<QuantizedFilter>(packed + filters_offset));
                  }};

  StepChain chain;
  AddChannelPadding(chain, operands[0], WithChannels(operands[0], dtype, groups * depth), groups,
                    context.queue);
  chain.Add(std::move(step), output.bytes());
  AddConversion(chain, output.With(Format::kChannelsLast), output, context.queue);
  return std::move(chain).Build();
}

}  // namespace convserve::cuda
