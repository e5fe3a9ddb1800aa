#include "kernels/ops/pad.h"

#include <cstring>

#include "kernels/ops/window.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {

uint32_t Pad::ValueBits(DType dtype) const {
  uint32_t bits = 0;
  std::memcpy(&bits, NumbersToBytes("value", {&value, 1}, dtype).data(), SizeOf(dtype));
  return bits;
}

Signature Pad::Infer(Operands operands) const {
  CheckOperandCount("pad", operands, 1, 1);
  TensorType output = operands[0];
  CheckImage("input", output);
  CheckForImages("input", output);
  if (mode == PadMode::kConstant) {
    CheckSides("padding", sides, -kMaxWindowValue);
    ValueBits(output.dtype);  // Refuses a value that the dtype cannot hold.
  } else {
    CheckSides("padding, in a mode that cannot crop,", sides, 0);
    if (value != 0) Refuse("value is {}, but only the constant mode takes one", value);
  }
  output.shape[2] += sides.top + sides.bottom;
  output.shape[3] += sides.left + sides.right;
  if (output.height() < 1 || output.width() < 1) {
    Refuse("padding crops input {} to height {} and width {}; each must stay at least 1",
           ToString(operands[0].shape), output.height(), output.width());
  }
  return {.output = output};
}

void Pad::AddTo(Hasher& hasher) const {
  const auto& [its_sides, its_mode, its_value] = *this;
  hasher.Add(its_sides, its_mode, its_value);
}

}  // namespace convserve
