#include "kernels/ops/softmax.h"

namespace convserve {

Signature Softmax::Infer(Operands operands) const {
  CheckOperandCount("softmax", operands, 1, 1);
  CheckFloat("input", operands[0]);
  CheckAxis(axis, operands[0]);
  return {.output = operands[0], .reach = ReachAlong(axis)};
}

void Softmax::AddTo(Hasher& hasher) const {
  const auto& [its_axis] = *this;
  hasher.Add(its_axis);
}

}  // namespace convserve
