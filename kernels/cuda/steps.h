#pragma once

// One `Prepare` for each op. The convolutions have files of their own; the rest, which only hand
// numbers to a launcher, are in steps.cc and general_steps.cc.

#include "kernels/cuda/device/launchers.h"
#include "kernels/ops/op.h"
#include "kernels/runtime/fallbacks.h"
#include "kernels/runtime/step.h"

namespace convserve::cuda {

class CublasLt;
class Cudnn;
class Engines;

// The stream that a step is for, and what the device's streams share.
struct Context {
  Queue queue;
  const Cudnn& cudnn;
  const CublasLt& cublas;
  Engines& engines;
  Fallbacks& fallbacks;
};

Step Prepare(const Activation& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const ActivationBackward& op, Operands operands, const TensorType& output,
             Context context);
Step Prepare(const Affine& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Binary& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Clone& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Concat& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Conv2d& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Fold& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Lookup& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Pad& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Pool& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const QuantizedConv2d& op, Operands operands, const TensorType& output,
             Context context);
Step Prepare(const Reshape& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const ResidualConv2d& op, Operands operands, const TensorType& output,
             Context context);
Step Prepare(const Resize& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Softmax& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Elementwise& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const MatMul& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Normalize& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Reduce& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Scatter& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Strided& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Table& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Take& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const TopK& op, Operands operands, const TensorType& output, Context context);
Step Prepare(const Unfold& op, Operands operands, const TensorType& output, Context context);

// Whether two types of one shape lay their elements out alike, as both formats do with one channel
// or one pixel.
bool SameOrder(const TensorType& from, const TensorType& to);

// Adds what it takes, possibly nothing, to turn `from` into `to`, which has the same shape.
void AddConversion(StepChain& chain, const TensorType& from, const TensorType& to, Queue queue);

}  // namespace convserve::cuda
