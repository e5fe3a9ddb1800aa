#include "kernels/ops/reshape.h"

#include "kernels/tensor/error.h"

namespace convserve {

Signature Reshape::Infer(Operands operands) const {
  CheckOperandCount("reshape", operands, 1, 1);
  const TensorType& input = operands[0];
  TensorType output{input.dtype, tail, format};
  if (!scalar) output.shape.insert(output.shape.begin(), 1);
  CheckSize("output", output);
  if (!scalar && output.elements() > 0) output.shape[0] = input.elements() / output.elements();
  if (output.elements() != input.elements() || output.row_elements() == 0) {
    Refuse("input {} does not fill whole rows of {}", ToString(input.shape), ToString(tail));
  }
  CheckFormat(format, output.shape);
  return {.output = output};  // The graph sees whether each sample fills whole rows.
}

void Reshape::AddTo(Hasher& hasher) const {
  const auto& [its_tail, its_format, its_scalar] = *this;
  hasher.Add(its_tail, its_format, its_scalar);
}

}  // namespace convserve
