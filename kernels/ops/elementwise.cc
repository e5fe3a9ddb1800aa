#include "kernels/ops/elementwise.h"

#include "kernels/ops/broadcast.h"
#include "kernels/tensor/error.h"

namespace convserve {

Signature Elementwise::Infer(Operands operands) const {
  using enum ElementwiseKind;
  const size_t count = kind < kFirst ? 1 : kind < kSelect ? 2 : 3;
  CheckOperandCount("an elementwise op", operands, count, count);
  const DType last = operands.back().dtype;
  const bool alike = (count == 2 && kind != kFirst) || kind == kSelect;
  if (alike && operands[count - 2].dtype != last) {
    Refuse("its inputs are {} and {}", Name(operands[count - 2].dtype), Name(last));
  }
  if (kind == kBitCast && (SizeOf(last) != SizeOf(dtype) || SizeOf(dtype) == 2)) {
    Refuse("the bits of {} cannot be read as {}", Name(last), Name(dtype));
  }
  const bool real = Job(operands).real;
  if ((kind >= kSqrt && kind < kFirst && !real) || (kind >= kAnd && kind <= kShiftRight && real)) {
    Refuse("its input is {}; expected {}", Name(last), real ? "integers" : "floats");
  }
  const Shape shape = BroadcastShape(operands);
  CheckFormat(format, shape);
  return {.output = {dtype, shape, format}, .varying_operands = count, .broadcasts = true};
}

ElementwiseJob Elementwise::Job(Operands operands) const {
  if (kind == ElementwiseKind::kBitCast) {
    const DType bits = SizeOf(dtype) == 1   ? DType::kUInt8
                       : SizeOf(dtype) == 4 ? DType::kInt32
                                            : DType::kInt64;
    return {kind, false, 1, {{bits}}, {bits}};
  }
  const bool from_real = IsReal(operands[0].dtype);
  // A cast cuts a fraction off only on the way to an integer.
  const bool converts =
      kind == ElementwiseKind::kConvert ||
      (kind == ElementwiseKind::kCast && (IsReal(dtype) || dtype == DType::kBool));
  ElementwiseJob job{converts ? ElementwiseKind::kConvert : kind,
                     from_real || IsReal(dtype) || (converts && operands[0].dtype != dtype),
                     static_cast<int>(operands.size())};
  for (size_t k = 0; k < operands.size(); ++k) job.operands[k].dtype = operands[k].dtype;
  job.output.dtype = dtype;
  return job;
}

void Elementwise::AddTo(Hasher& hasher) const {
  const auto& [its_kind, its_dtype, its_format] = *this;
  hasher.Add(its_kind, its_dtype, its_format);
}

Signature Table::Infer(Operands operands) const {
  CheckOperandCount("a table", operands, 2, 3);
  const Operands keys = operands.first(operands.size() - 1);
  const TensorType& table = operands.back();
  for (const TensorType& operand : operands) {
    if (!IsEightBit(operand.dtype) || table.shape != Shape(keys.size(), 256)) {
      Refuse("an operand is {} and the table {}; expected 8 bits, and 256 entries for each operand",
             ToString(operand), ToString(table));
    }
  }
  const Shape shape = BroadcastShape(keys);
  CheckFormat(format, shape);
  return {
      .output = {table.dtype, shape, format}, .varying_operands = keys.size(), .broadcasts = true};
}

void Table::AddTo(Hasher& hasher) const {
  const auto& [its_format] = *this;
  hasher.Add(its_format);
}

}  // namespace convserve
