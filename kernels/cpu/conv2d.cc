#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/float_convolution.h"
#include "kernels/cpu/formulas.h"
#include "kernels/cpu/lines.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/steps.h"
#include "kernels/tensor/error.h"

namespace convserve::cpu {
namespace {

// oneDNN mishandles windows that lie wholly in the border, and borders wider than the image.
bool NeedsRealBorder(const Axis& axis) {
  return std::max(axis.before, axis.after) >= std::min(axis.span(), axis.image + 1);
}

// oneDNN counts a sample's elements in 32 bits, and may keep channels in blocks of 16.
void CheckSample(std::string_view what, const TensorType& image) {
  const int64_t pixels = image.height() * image.width();
  const int64_t most = INT32_MAX / RoundUp(image.channels(), 16);
  if (pixels > most) {
    Refuse("{} is {}, with {} pixels; for that many channels, the limit on a CPU is {}", what,
           ToString(image.shape), pixels, most);
  }
}

bool IsNative(const TensorType& input) {
  return input.dtype == DType::kBFloat16 && OneDnnHasBFloat16();
}

// The convolution that oneDNN is given.
struct Problem {
  TensorType input;
  std::vector<TensorType> constants;
  Geometry geometry;
};

// Adds a step that writes the border out, and restates `problem` for that step's output. It pads
// the image or unfolds it, whichever is smaller: a long stride or dilation skips most of a border.
void AddRealBorder(StepChain& chain, Problem& problem, const Window& window, Threads threads) {
  const auto [height, width] = problem.geometry;
  const TensorType image = problem.input;
  const int64_t taps = height.kernel * width.kernel;
  const double padded = static_cast<double>(height.padded()) * width.padded();
  const double unfolded = static_cast<double>(taps) * height.positions * width.positions;

  const auto add = [&](const auto& op) {
    problem.input = op.Infer({&image, 1}).output;
    CheckSize("the padded input", problem.input);
    chain.Add(Prepare(op, {&image, 1}, problem.input, threads), problem.input.bytes());
  };
  Window rest{window.stride, window.dilation};
  Shape& weight = problem.constants[0].shape;
  if (padded <= unfolded) {
    add(Pad{problem.geometry.padding()});
  } else {
    // An unfolded channel is a stack of one plane for each tap, so the kernel becomes a column.
    add(Unfold{{height.kernel, width.kernel}, window});
    problem.input.shape = {image.batch(), image.channels(), taps * height.positions,
                           width.positions};
    weight = {weight[0], weight[1], taps, 1};
    rest = {.dilation = {height.positions, 1}};
  }
  problem.geometry =
      rest.Slide({problem.input.height(), problem.input.width()}, {weight[2], weight[3]});
}

// From float32 sums to the output: adds the second input, applies `function`, and rounds.
Step ResidualStep(const ActivationFunction& function, const TensorType& output, Threads threads) {
  return BlockStep(output, threads,
                   [function, dtype = output.dtype](const StepArguments& arguments, int64_t start,
                                                    int64_t count, float* result) {
                     alignas(64) Block spare;
                     const float* residual =
                         AsFloats(dtype, arguments.inputs[1], start, count, spare.data());
                     CombineLines(BinaryKind::kAdd, {arguments.input_as<float>() + start, 1},
                                  {residual, 1}, count, result);
                     if (function.kind != ActivationKind::kIdentity)
                       Forward(function, result, count, result);
                     return result;
                   });
}

// Our kernels fill their vectors with a group's filters, or else with channels.
std::optional<Step> OwnStep(const FloatConvolution& convolution, bool relaxed, int64_t samples,
                            Threads threads) {
  const auto& [geometry, channels, filters, groups, activation, residual] = convolution;
  const int64_t lanes = std::max<int64_t>(Panels().lanes, 4);
  if (groups == channels && groups == filters && groups >= lanes)
    return DepthwiseStep(convolution, threads);
  if (relaxed && WinogradTile(convolution) != 0) return WinogradStep(convolution, samples, threads);
  if (2 * filters / groups >= lanes || (groups == 1 && channels >= 16))
    return DirectStep(convolution, samples, threads);
  return std::nullopt;
}

// Adds what gives the float32 sums, in the output's format.
void AddLibraryConvolution(StepChain& chain, Problem problem, const Window& window,
                           const TensorType& sums, Threads threads) {
  if (NeedsRealBorder(problem.geometry.height) || NeedsRealBorder(problem.geometry.width)) {
    AddRealBorder(chain, problem, window, threads);
  }
  const auto& [input, constants, geometry] = problem;
  CheckSample("the padded input", input);
  CheckSample("the output", sums);
  const TensorType factors = IsNative(input) ? input : input.With(DType::kFloat32);
  AddConversion(chain, input, factors, threads);
  AddOneDnnConvolution(chain, factors, constants, sums, geometry, threads);
}

Step ConvolutionStep(const Conv2d& op, Operands operands, bool residual, const TensorType& output,
                     Threads threads) {
  const TensorType& input = operands[0];
  const TensorType sums = output.With(DType::kFloat32);
  const TensorType pixels = sums.With(Format::kChannelsLast);
  FloatConvolution convolution{op.convolution.Slide(input, operands[1]), input.channels(),
                               output.channels(), op.convolution.groups};
  const bool fused = output == (residual ? pixels : sums);
  if (fused) {
    convolution.activation = op.activation;
    convolution.residual = residual;
  }
  StepChain chain;
  if (auto own = IsNative(input) ? std::nullopt
                                 : OwnStep(convolution, op.relaxed, input.batch(), threads)) {
    AddConversion(chain, input, input.With(DType::kFloat32).With(Format::kChannelsLast), threads);
    chain.Add(*std::move(own), pixels.bytes());
    AddConversion(chain, pixels, sums, threads);
    if (fused) return std::move(chain).Build();
  } else {
    AddLibraryConvolution(chain,
                          {input, {operands.begin() + 1, operands.end()}, convolution.geometry},
                          op.convolution.window, sums, threads);
  }

  // Not oneDNN's activations: they lose NaN, and some are inexact.
  Step finish = residual ? ResidualStep(op.activation, output, threads)
                         : MapStep(op.activation, sums, output.dtype, threads);
  if (output != sums) {
    chain.Add(std::move(finish), output.bytes());
  } else if (residual || op.activation.kind != ActivationKind::kIdentity) {
    chain.AddInPlace(std::move(finish));
  }
  return std::move(chain).Build();
}

}  // namespace

Step Prepare(const Conv2d& op, Operands operands, const TensorType& output, Threads threads) {
  return ConvolutionStep(op, operands, false, output, threads);
}

Step Prepare(const ResidualConv2d& op, Operands operands, const TensorType& output,
             Threads threads) {
  return ConvolutionStep(op.conv, ResidualConv2d::WithoutResidual(operands), true, output, threads);
}

}  // namespace convserve::cpu
