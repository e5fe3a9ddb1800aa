#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/cpu/blocks.h"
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

Step ConvolutionStep(const Conv2d& op, Operands operands, bool residual, const TensorType& output,
                     Threads threads) {
  StepChain chain;
  Problem problem{operands[0],
                  {operands.begin() + 1, operands.end()},
                  op.convolution.Slide(operands[0], operands[1])};
  if (NeedsRealBorder(problem.geometry.height) || NeedsRealBorder(problem.geometry.width)) {
    AddRealBorder(chain, problem, op.convolution.window, threads);
  }
  const auto& [input, constants, geometry] = problem;
  CheckSample("the padded input", input);
  CheckSample("the output", output);

  const bool native = input.dtype == DType::kBFloat16 && OneDnnHasBFloat16();
  const TensorType factors = native ? input : input.With(DType::kFloat32);
  const TensorType sums = output.With(DType::kFloat32);
  AddConversion(chain, input, factors, threads);
  AddOneDnnConvolution(chain, factors, constants, sums, geometry, threads);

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
