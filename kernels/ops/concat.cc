#include "kernels/ops/concat.h"

#include "kernels/tensor/error.h"

namespace convserve {

Signature Concat::Infer(Operands operands) const {
  constexpr size_t kMostOperands = 1024;
  CheckOperandCount("concat", operands, 1, kMostOperands);
  TensorType output = operands[0];
  CheckAxis(axis, output);
  int64_t total = 0;
  for (const TensorType& operand : operands) {
    if (operand.shape.size() == output.shape.size()) output.shape[axis] = operand.shape[axis];
    if (operand != output) {
      Refuse("operands are {} and {}; they may differ only along axis {}", ToString(operands[0]),
             ToString(operand), axis);
    }
    total += operand.shape[axis];
  }
  output.shape[axis] = total;
  return {.output = output, .reach = ReachAlong(axis), .varying_operands = operands.size()};
}

void Concat::AddTo(Hasher& hasher) const {
  const auto& [its_axis] = *this;
  hasher.Add(its_axis);
}

}  // namespace convserve
