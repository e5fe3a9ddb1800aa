// cuDNN's precompiled engines fuse only a residual and a bias of the data's dtype, and relu, and
// never give float32 sums of 16-bit data. So that a result is rounded once, a 16-bit convolution
// that needs more runs in float32 instead. TF32 holds every 16-bit value, so it keeps the tensor
// cores. A relaxed convolution may round twice, and stays in 16 bits.

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/cuda/channels.h"
#include "kernels/cuda/cudnn.h"
#include "kernels/cuda/depthwise.h"
#include "kernels/cuda/engines.h"
#include "kernels/cuda/steps.h"
#include "kernels/tensor/element.h"

namespace convserve::cuda {
namespace {

// Whether rounding the activation's input as well leaves the rounded result the same.
bool CommutesWithRounding(ActivationKind kind) {
  return kind == ActivationKind::kIdentity || kind == ActivationKind::kRelu ||
         kind == ActivationKind::kHardtanh || kind == ActivationKind::kAbs;
}

// Who adds a residual, if there is one.
enum class Residual { kNone, kCudnn, kOurs };

CudnnConvolution InDType(DType dtype, const Conv2d& op, Operands operands, Residual residual,
                         const TensorType& output) {
  const int64_t groups = op.convolution.groups;
  const int64_t depth = PaddedDepth(dtype, operands[1].channels(), groups);
  CudnnConvolution convolution{
      .input = WithChannels(operands[0], dtype, groups * depth),
      .weight = WithChannels(operands[1], dtype, depth),
      .output = WithChannels(output, dtype, output.channels()),
      .geometry = op.convolution.Slide(operands[0], operands[1]),
      .residual = residual == Residual::kCudnn,
      .relu = op.activation.kind == ActivationKind::kRelu && residual != Residual::kOurs,
      .tensor_cores = op.tf32 || output.dtype != DType::kFloat32,
      .keeps_nan = !op.relaxed};
  // A relu or a residual with no bias gets one of zeros.
  if (operands.size() == 3 || convolution.relu || convolution.residual) {
    convolution.bias_offset = RoundUp(convolution.weight.bytes(), kAlignment);
  }
  return convolution;
}

// Clears `convolution.relu` if the step leaves that out.
std::optional<Step> CudnnStep(CudnnConvolution& convolution, Context context) {
  const auto& [height, width] = convolution.geometry;
  // In floating point, since a border may be vast.
  const double bordered = static_cast<double>(height.padded()) * width.padded() *
                          convolution.input.batch() * convolution.input.channels();
  const auto largest = std::max<double>(
      bordered, std::max(convolution.weight.elements(), convolution.output.elements()));
  if (largest > context.queue.narrow_limit) return std::nullopt;
  std::optional<Step> step = context.engines.StepFor(convolution, context.cudnn);
  if (step || !std::exchange(convolution.relu, false)) return step;
  return context.engines.StepFor(convolution, context.cudnn);
}

// Leaves out the relu.
Step DirectStep(const CudnnConvolution& convolution, int64_t groups, Queue queue) {
  return {[=](const StepArguments& arguments) {
    const ConvolutionShape shape{arguments.rows, convolution.geometry, groups,
                                 convolution.weight.channels(),
                                 convolution.output.channels() / groups};
    const std::optional<int64_t> offset = convolution.bias_offset;
    LaunchDirectConvolution(queue, shape, arguments.input_as<float>(), As<float>(arguments.packed),
                            offset ? As<float>(arguments.packed + *offset) : nullptr,
                            arguments.output_as<float>());
  }};
}

template <typename To>
void Pack(const CudnnConvolution& convolution, std::span<const Tensor> constants,
          std::byte* packed) {
  const Tensor& weight = constants[0];
  VisitFloat(weight.type.dtype, [&]<typename From>(std::type_identity<From>) {
    ForEachWeight(weight.type, convolution.weight.channels(), [&](int64_t, auto from, auto to) {
      As<To>(packed)[to] = Convert<To>(weight.as<From>()[from]);
    });
  });
  if (constants.size() == 1) return;
  const Tensor& bias = constants[1];
  VisitFloat(bias.type.dtype, [&]<typename From>(std::type_identity<From>) {
    std::transform(bias.as<From>(), bias.as<From>() + bias.type.elements(),
                   As<To>(packed + *convolution.bias_offset), Convert<To, From>);
  });
}

Packing PackingFor(const CudnnConvolution& convolution) {
  const TensorType& weight = convolution.weight;
  return {.bytes = convolution.packed_bytes(),
          .layout = ToString(weight),
          .pack = [=](std::span<const Tensor> constants, std::byte* packed) {
            VisitFloat(weight.dtype, [&]<typename To>(std::type_identity<To>) {
              Pack<To>(convolution, constants, packed);
            });
          }};
}

// From the sums to the output: adds the second input, applies `function`, and rounds.
Step ResidualStep(const ActivationFunction& function, DType sums, const TensorType& output,
                  Queue queue) {
  return {[=](const StepArguments& arguments) {
    LaunchActivation(queue, function, arguments.rows * output.row_elements(), sums,
                     arguments.inputs[0], arguments.inputs[1], output.dtype, arguments.output);
  }};
}

Step ConvolutionStep(const Conv2d& op, Operands operands, bool residual, const TensorType& output,
                     Context context) {
  if (auto depthwise = DepthwiseStep(op, operands, residual, output, context.queue)) {
    return *std::move(depthwise);
  }
  const int64_t groups = op.convolution.groups;
  const Residual ours = residual ? Residual::kOurs : Residual::kNone;
  const bool fuses = residual && SameOrder(output, output.With(Format::kChannelsLast));
  const bool rounds_once = CommutesWithRounding(op.activation.kind) && fuses == residual;
  CudnnConvolution convolution =
      InDType(output.dtype, op, operands, fuses ? Residual::kCudnn : ours, output);
  std::optional<Step> step;
  if (output.dtype == DType::kFloat32 ||
      (operands.back().dtype == output.dtype && (rounds_once || op.relaxed))) {
    step = CudnnStep(convolution, context);
  }
  if (!step && (fuses || output.dtype != DType::kFloat32)) {
    convolution = InDType(DType::kFloat32, op, operands, ours, output);
    step = CudnnStep(convolution, context);
  }
  const Activation rest{step && convolution.relu ? ActivationFunction{} : op.activation};
  if (!step) {
    context.fallbacks.Report(Fallback::kConvolution,
                             fmt::format("cuDNN has no engine for {}, so a slow kernel computes it",
                                         ToString(convolution)));
    step = DirectStep(convolution, groups, context.queue);
  }
  step->packing = PackingFor(convolution);

  StepChain chain;
  AddChannelPadding(chain, operands[0], convolution.input, groups, context.queue);
  TensorType result = convolution.output;
  chain.Add(*std::move(step), result.bytes());
  if (residual && !convolution.residual) {
    AddConversion(chain, result, result.With(output.format), context.queue);
    chain.Add(ResidualStep(rest.function, result.dtype, output, context.queue), output.bytes());
    result = output;
  } else if (rest.function.kind != ActivationKind::kIdentity) {
    result.dtype = output.dtype;
    chain.Add(Prepare(rest, {&convolution.output, 1}, result, context), result.bytes());
  }
  AddConversion(chain, result, output, context.queue);
  return std::move(chain).Build();
}

}  // namespace

Step Prepare(const Conv2d& op, Operands operands, const TensorType& output, Context context) {
  return ConvolutionStep(op, operands, false, output, context);
}

Step Prepare(const ResidualConv2d& op, Operands operands, const TensorType& output,
             Context context) {
  return ConvolutionStep(op.conv, ResidualConv2d::WithoutResidual(operands), true, output, context);
}

}  // namespace convserve::cuda
