#include "kernels/ops/affine.h"

#include "kernels/tensor/error.h"

namespace convserve {

Signature Affine::Infer(Operands operands) const {
  CheckOperandCount("an affine map", operands, 3, 3);
  const TensorType& input = operands[0];
  CheckFloat("input", input);
  if (input.shape.size() < 2)
    Refuse("input.shape is {}; expected [N, C, ...]", ToString(input.shape));
  const TensorType expected{DType::kFloat32, {input.channels()}};
  for (const TensorType& given : operands.subspan(1)) {
    if (given != expected) {
      Refuse("a parameter is {}; expected {}, one for each channel of the input", ToString(given),
             ToString(expected));
    }
  }
  return {.output = input};
}

void Affine::AddTo(Hasher& hasher) const {
  const auto& [its_activation] = *this;
  hasher.Add(Activation{its_activation});
}

}  // namespace convserve
