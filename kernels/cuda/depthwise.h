#pragma once

#include <optional>

#include "kernels/cuda/device/launchers.h"
#include "kernels/ops/conv2d.h"
#include "kernels/runtime/step.h"

namespace convserve::cuda {

// Our own kernel for a convolution with one channel and one filter in each group, to which cuDNN
// gives its slowest engine once there is a bias. Nothing if the convolution is of another kind.
// `operands` leaves out the residual, which is the step's second input.
std::optional<Step> DepthwiseStep(const Conv2d& op, Operands operands, bool residual,
                                  const TensorType& output, Queue queue);

}  // namespace convserve::cuda
