#include "kernels/ops/lookup.h"

#include "kernels/tensor/error.h"

namespace convserve {

Signature Lookup::Infer(Operands operands) const {
  CheckOperandCount("lookup", operands, 2, 2);
  const TensorType& picture = operands[0];
  const TensorType& table = operands[1];
  CheckImage("input", picture);
  CheckFloat("table", table);
  if (picture.dtype != DType::kUInt8 || table.shape != Shape{picture.channels(), kLevels} ||
      channels < picture.channels()) {
    Refuse("input is {} and table is {}; expected uint8 with C channels, up to {}, and [C, {}]",
           ToString(picture), ToString(table), channels, kLevels);
  }
  return {.output = {table.dtype,
                     {picture.batch(), channels, picture.height(), picture.width()},
                     Format::kChannelsLast},
          .reach = Reach::kSample};
}

void Lookup::AddTo(Hasher& hasher) const {
  const auto& [its_channels] = *this;
  hasher.Add(its_channels);
}

}  // namespace convserve
