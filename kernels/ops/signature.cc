#include "kernels/ops/signature.h"

#include "kernels/tensor/error.h"

namespace convserve {

void CheckOperandCount(std::string_view op, Operands operands, size_t least, size_t most) {
  if (operands.size() < least || operands.size() > most) {
    Refuse("{} has {} operands; it takes from {} to {}", op, operands.size(), least, most);
  }
}

void CheckImage(std::string_view field, const TensorType& type) {
  if (type.shape.size() != 4) {
    Refuse("{}.shape is {}; expected [N, C, H, W] or [C, H, W]", field, ToString(type.shape));
  }
  if (type.row_elements() == 0) {
    Refuse("{}.shape is {}; C, H and W must be at least 1", field, ToString(type.shape));
  }
}

void CheckFloat(std::string_view field, const TensorType& type) {
  if (!IsFloat(type.dtype)) {
    Refuse("{}.dtype is {}; expected float32, float16 or bfloat16", field, Name(type.dtype));
  }
}

void CheckForImages(std::string_view field, const TensorType& type) {
  if (!IsForImages(type.dtype)) {
    Refuse("{}.dtype is {}; expected a float, int8, uint8 or int32", field, Name(type.dtype));
  }
}

void CheckContiguous(Operands operands) {
  for (const TensorType& operand : operands) {
    if (operand.format != Format::kContiguous) Refuse("{} must be contiguous", ToString(operand));
  }
}

void CheckAxis(int64_t axis, const TensorType& input) {
  if (axis < 0 || axis >= std::ssize(input.shape)) {
    Refuse("the axis is {}, but input {} has {} axes", axis, ToString(input.shape),
           input.shape.size());
  }
}

void CheckFormat(Format format, const Shape& shape) {
  if (format == Format::kChannelsLast && shape.size() != 4) {
    Refuse("memory_format is channels_last, which needs [N, C, H, W] or [C, H, W], not {}",
           ToString(shape));
  }
}

}  // namespace convserve
