#include "kernels/ops/binary.h"

#include "kernels/ops/broadcast.h"
#include "kernels/tensor/error.h"

namespace convserve {

Signature Binary::Infer(Operands operands) const {
  CheckOperandCount("an elementwise op on two tensors", operands, 2, 2);
  const TensorType& a = operands[0];
  const TensorType& b = operands[1];
  CheckFloat("the first operand", a);
  if (b.dtype != a.dtype) {
    Refuse("the operands' dtypes are {} and {}; they must be equal", Name(a.dtype), Name(b.dtype));
  }
  const Shape shape = BroadcastShape(operands);
  CheckFormat(format, shape);
  return {.output = {a.dtype, shape, format},
          .reach = Reach::kElement,
          .varying_operands = 2,
          .broadcasts = true};
}

void Binary::AddTo(Hasher& hasher) const {
  const auto& [its_kind, its_format] = *this;
  hasher.Add(its_kind, its_format);
}

}  // namespace convserve
