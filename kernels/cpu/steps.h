#pragma once

// One `Prepare` for each op, in the file named after it or after its nearest kin.

#include "kernels/cpu/threads.h"
#include "kernels/ops/op.h"
#include "kernels/runtime/step.h"

namespace convserve::cpu {

Step Prepare(const Activation& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const ActivationBackward& op, Operands operands, const TensorType& output,
             Threads threads);
Step Prepare(const Affine& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Binary& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Clone& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Concat& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Conv2d& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Fold& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Lookup& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Pad& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Pool& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const QuantizedConv2d& op, Operands operands, const TensorType& output,
             Threads threads);
Step Prepare(const Reshape& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const ResidualConv2d& op, Operands operands, const TensorType& output,
             Threads threads);
Step Prepare(const Resize& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Softmax& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Elementwise& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const MatMul& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Normalize& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Reduce& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Scatter& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Strided& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Table& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Take& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const TopK& op, Operands operands, const TensorType& output, Threads threads);
Step Prepare(const Unfold& op, Operands operands, const TensorType& output, Threads threads);

// Applies `function` in float32 to a tensor of type `input`, and converts the result to `to`. The
// step may run in place if the dtype stays.
Step MapStep(const ActivationFunction& function, const TensorType& input, DType to,
             Threads threads);

// Adds what it takes, possibly nothing, to turn `from` into `to`, which has the same shape.
void AddConversion(StepChain& chain, const TensorType& from, const TensorType& to, Threads threads);

// `step`, which reads and writes float32, for an input and output of any float dtype.
Step InFloat32(Step step, const TensorType& input, const TensorType& output, Threads threads);

}  // namespace convserve::cpu
