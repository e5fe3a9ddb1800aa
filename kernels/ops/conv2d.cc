#include "kernels/ops/conv2d.h"

#include "kernels/tensor/error.h"

namespace convserve {

Signature Conv2d::Infer(Operands operands) const {
  Signature signature = convolution.Infer(operands);
  const DType dtype = operands[1].dtype;
  CheckFloat("weight", operands[1]);
  if (operands[0].dtype != dtype) {
    Refuse("input.dtype is {}; expected the weight's dtype, {}, or uint8", Name(operands[0].dtype),
           Name(dtype));
  }
  if (operands.size() == 3 && operands[2].dtype != dtype && operands[2].dtype != DType::kFloat32) {
    Refuse("bias.dtype is {}; expected the weight's dtype, {}{}", Name(operands[2].dtype),
           Name(dtype), dtype == DType::kFloat32 ? "" : ", or float32");
  }
  return signature;
}

void Conv2d::AddTo(Hasher& hasher) const {
  const auto& [its_convolution, its_activation, its_tf32, its_relaxed] = *this;
  hasher.Add(its_convolution, Activation{its_activation}, its_tf32, its_relaxed);
}

std::vector<TensorType> ResidualConv2d::WithoutResidual(Operands operands) {
  std::vector<TensorType> rest(operands.begin(), operands.end());
  rest.erase(rest.begin() + 1);
  return rest;
}

Signature ResidualConv2d::Infer(Operands operands) const {
  CheckOperandCount("a convolution with a residual", operands, 3, 4);
  Signature signature = conv.Infer(WithoutResidual(operands));
  if (operands[1] != signature.output) {
    Refuse("the residual is {}; expected the output's type and format, {}", ToString(operands[1]),
           ToString(signature.output));
  }
  signature.varying_operands = 2;
  return signature;
}

void ResidualConv2d::AddTo(Hasher& hasher) const {
  const auto& [its_conv] = *this;
  hasher.Add(its_conv);
}

}  // namespace convserve
