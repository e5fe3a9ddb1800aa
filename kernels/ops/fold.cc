#include "kernels/ops/fold.h"

#include "kernels/tensor/error.h"

namespace convserve {

Signature Fold::Infer(Operands operands) const {
  CheckOperandCount("fold", operands, 1, 1);
  const TensorType& input = operands[0];
  CheckFloat("input", input);
  CheckExtent("output_size", output_size);
  const auto [height, width] = Slide();
  const int64_t taps = kernel.height * kernel.width;
  const int64_t columns = CheckedProduct("the column count", height.positions, width.positions);
  if (input.shape.size() != 3 || input.shape[1] == 0 || input.shape[1] % taps != 0 ||
      input.shape[2] != columns) {
    Refuse("input.shape is {}; expected [N, C * {}, {}], for {} x {} positions of a {} x {} kernel",
           ToString(input.shape), taps, columns, height.positions, width.positions, kernel.height,
           kernel.width);
  }
  return {
      .output = {input.dtype,
                 {input.batch(), input.shape[1] / taps, output_size.height, output_size.width}}};
}

void Fold::AddTo(Hasher& hasher) const {
  const auto& [its_output_size, its_kernel, its_window] = *this;
  hasher.Add(its_output_size, its_kernel, its_window);
}

}  // namespace convserve
