#include "kernels/ops/unfold.h"

namespace convserve {

Geometry Unfold::Slide(const TensorType& input) const {
  return window.Slide({input.height(), input.width()}, kernel);
}

Signature Unfold::Infer(Operands operands) const {
  CheckOperandCount("unfold", operands, 1, 1);
  const TensorType& input = operands[0];
  CheckImage("input", input);
  CheckForImages("input", input);
  const auto [height, width] = Slide(input);
  const int64_t rows =
      CheckedProduct("the output's row count", input.channels(), kernel.height * kernel.width);
  const int64_t columns =
      CheckedProduct("the output's column count", height.positions, width.positions);
  return {.output = {input.dtype, {input.batch(), rows, columns}}};
}

void Unfold::AddTo(Hasher& hasher) const {
  const auto& [its_kernel, its_window] = *this;
  hasher.Add(its_kernel, its_window);
}

}  // namespace convserve
