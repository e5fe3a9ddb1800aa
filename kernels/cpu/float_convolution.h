#pragma once

// Our own float32 convolutions, from and to channels-last. Each adds the bias and the residual, and
// applies the activation, while its outputs are in the cache.

#include <span>
#include <vector>

#include "kernels/cpu/float_kernels.h"
#include "kernels/cpu/threads.h"
#include "kernels/ops/activation_function.h"
#include "kernels/runtime/step.h"

namespace convserve::cpu {

struct FloatConvolution {
  Geometry geometry;
  int64_t channels;
  int64_t filters;
  int64_t groups;
  ActivationFunction activation = {};
  bool residual = false;  // Whether the step has a second input.

  int64_t taps() const { return geometry.height.kernel * geometry.width.kernel; }

  // The packing of each step begins with the bias, and its weights follow.
  int64_t bias_bytes() const;
  Packing PackingOf(std::string layout, int64_t weights,
                    std::function<void(const Tensor& weight, float* packed)> pack) const;
  const float* WeightsOf(const StepArguments& arguments) const;

  // For the whole output. It does as much of the activation as a clamp can.
  Epilogue EpilogueOf(const StepArguments& arguments) const;
  // Does the rest, on `count` filters of some pixels.
  void Activate(const Epilogue& epilogue, int64_t pixels, int64_t count) const;
};

// Writes one filter of a weight of any float dtype and format, as [tap][channel].
void ReadFilter(const Tensor& weight, int64_t filter, std::vector<float>& floats);

Step DirectStep(const FloatConvolution& convolution, int64_t samples, Threads threads);
// Each filter reads its own channel, and there is at least a vector of them.
Step DepthwiseStep(const FloatConvolution& convolution, Threads threads);

// The side of Winograd's output tiles that is quickest for this layer, or 0 if DirectStep is.
int WinogradTile(const FloatConvolution& convolution);
Step WinogradStep(const FloatConvolution& convolution, int64_t samples, Threads threads);

}  // namespace convserve::cpu
