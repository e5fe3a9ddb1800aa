#include "kernels/ops/take.h"

#include <array>

#include "kernels/ops/broadcast.h"
#include "kernels/tensor/error.h"

namespace convserve {
namespace {

void CheckIndices(const TensorType& data, const TensorType& indices, int64_t axis) {
  CheckAxis(axis, data);
  if (IsReal(indices.dtype) || indices.shape.size() != data.shape.size() || data.shape[axis] == 0) {
    Refuse("the indices into {} are {}; expected integers, with as many axes", ToString(data),
           ToString(indices));
  }
}

}  // namespace

TakeJob Take::Job(Operands operands) const {
  const TensorType& data = operands[0];
  return {SizeOf(data.dtype), data.shape[axis],    StridesOf(data)[axis],
          {data.dtype},       {operands[1].dtype}, {data.dtype}};
}

Loops Take::Walk(Operands operands, const TensorType& output) const {
  const size_t rank = output.shape.size();
  std::array strides = {BroadcastStrides(operands[0], rank), BroadcastStrides(operands[1], rank)};
  strides[0][axis] = 0;
  return LoopsOver(output, strides);
}

Signature Take::Infer(Operands operands) const {
  CheckOperandCount("take", operands, 2, 2);
  CheckIndices(operands[0], operands[1], axis);
  std::array others = {operands[0], operands[1]};
  others[0].shape[axis] = 1;
  return {.output = {operands[0].dtype, BroadcastShape(others)},
          .reach = ReachAlong(axis),
          .varying_operands = 2,
          .broadcasts = true};
}

void Take::AddTo(Hasher& hasher) const {
  const auto& [its_axis] = *this;
  hasher.Add(its_axis);
}

ScatterJob Scatter::Job(Operands operands) const {
  const DType dtype = operands[0].dtype;
  return {merge,
          IsReal(dtype),
          SizeOf(dtype),
          LinesOf(AxisSplit(operands[0], axis), operands[0].batch()),
          operands[1].shape[axis],
          {dtype},
          {operands[1].dtype},
          {dtype},
          {dtype}};
}

Signature Scatter::Infer(Operands operands) const {
  CheckOperandCount("scatter", operands, 3, 3);
  CheckContiguous(operands);
  CheckIndices(operands[0], operands[1], axis);
  TensorType expected = operands[0];
  expected.shape[axis] = operands[1].shape[axis];
  if (operands[1].shape != expected.shape || operands[2] != expected) {
    Refuse("indices {} and updates {} do not fit {} along axis {}", ToString(operands[1].shape),
           ToString(operands[2]), ToString(operands[0]), axis);
  }
  return {.output = operands[0], .reach = ReachAlong(axis), .varying_operands = 3};
}

void Scatter::AddTo(Hasher& hasher) const {
  const auto& [its_axis, its_merge] = *this;
  hasher.Add(its_axis, its_merge);
}

}  // namespace convserve
