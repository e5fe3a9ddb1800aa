#include "kernels/ops/reduce.h"

#include "kernels/ops/broadcast.h"
#include "kernels/tensor/error.h"

namespace convserve {

ReduceJob Reduce::Job(const TensorType& input) const {
  return {kind,
          running,
          IsReal(input.dtype),
          LinesOf(AxisSplit(input, axis), input.batch()),
          {input.dtype},
          {kind >= ReduceKind::kArgMax ? DType::kInt64 : input.dtype}};
}

Signature Reduce::Infer(Operands operands) const {
  CheckOperandCount("a reduction", operands, 1, 1);
  TensorType output = operands[0];
  CheckAxis(axis, output);
  if (output.shape[axis] == 0) Refuse("axis {} of {} is empty", axis, ToString(output));
  if (kind == ReduceKind::kLogSumExp && !IsReal(output.dtype)) CheckFloat("input", output);
  if (kind >= ReduceKind::kArgMax) output.dtype = DType::kInt64;
  if (!running) output.shape[axis] = 1;
  return {.output = output, .reach = ReachAlong(axis)};
}

void Reduce::AddTo(Hasher& hasher) const {
  const auto& [its_kind, its_axis, its_running] = *this;
  hasher.Add(its_kind, its_axis, its_running);
}

TopKJob TopK::Job(const TensorType& input) const {
  return {largest,
          IsReal(input.dtype),
          count,
          LinesOf(AxisSplit(input, axis), input.batch()),
          {input.dtype}};
}

Signature TopK::Infer(Operands operands) const {
  CheckOperandCount("top-k", operands, 1, 1);
  CheckContiguous(operands);
  TensorType output = operands[0].With(DType::kInt64);
  CheckAxis(axis, output);
  if (count < 1 || count > output.shape[axis]) {
    Refuse("k is {}; expected 1 to {}, the size of axis {}", count, output.shape[axis], axis);
  }
  output.shape[axis] = count;
  return {
      .output = output,
      .reach = ReachAlong(axis),
      .multiply_adds = static_cast<double>(operands[0].elements()) * static_cast<double>(count)};
}

void TopK::AddTo(Hasher& hasher) const {
  const auto& [its_axis, its_count, its_largest] = *this;
  hasher.Add(its_axis, its_count, its_largest);
}

Signature Normalize::Infer(Operands operands) const {
  CheckOperandCount("a normalization", operands, operands.size() > 1 ? 3 : 1, 3);
  CheckFloat("input", operands[0]);
  CheckAxis(axis, operands[0]);
  const TensorType expected{DType::kFloat32, {operands[0].shape[axis]}};
  for (const TensorType& given : operands.subspan(1)) {
    if (given != expected)
      Refuse("a parameter is {}; expected {}", ToString(given), ToString(expected));
  }
  return {.output = operands[0], .reach = ReachAlong(axis)};
}

void Normalize::AddTo(Hasher& hasher) const {
  const auto& [its_axis, its_epsilon, its_centred] = *this;
  hasher.Add(its_axis, its_epsilon, its_centred);
}

}  // namespace convserve
