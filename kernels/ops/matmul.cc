#include "kernels/ops/matmul.h"

#include <algorithm>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

Shape Leading(const TensorType& type) { return {type.shape.begin(), type.shape.end() - 2}; }
int64_t Rows(const TensorType& type) { return type.shape.end()[-2]; }

}  // namespace

Products MatMul::ShapeOf(Operands operands, int64_t rows) const {
  const TensorType& a = operands[0];
  const TensorType& b = operands[1];
  const auto stride = [](const TensorType& type) {
    return Product(Leading(type)) == 1 ? 0 : Rows(type) * type.shape.back();
  };
  return {rows * std::max(Product(Leading(a), 1), Product(Leading(b), 1)),
          Rows(a),
          a.shape.back(),
          transposed ? Rows(b) : b.shape.back(),
          stride(a),
          stride(b),
          transposed};
}

Signature MatMul::Infer(Operands operands) const {
  CheckOperandCount("matmul", operands, 2, 2);
  CheckContiguous(operands);
  const TensorType& a = operands[0];
  const TensorType& b = operands[1];
  if (a.dtype != b.dtype || a.shape.size() != b.shape.size() || a.shape.size() < 3 ||
      a.shape.back() != (transposed ? b.shape.back() : Rows(b)) ||
      (Leading(a) != Leading(b) && Product(Leading(a)) != 1 && Product(Leading(b)) != 1)) {
    Refuse("{} and {} cannot be multiplied", ToString(a), ToString(b));
  }
  TensorType output{a.dtype, Leading(Product(Leading(a)) == 1 ? b : a)};
  output.shape.insert(output.shape.end(), {Rows(a), transposed ? Rows(b) : b.shape.back()});
  CheckSize("output", output);
  return {.output = output,
          .varying_operands = 2,
          .broadcasts = true,
          .multiply_adds =
              static_cast<double>(output.elements()) * static_cast<double>(a.shape.back())};
}

void MatMul::AddTo(Hasher& hasher) const {
  const auto& [its_transposed, its_tf32] = *this;
  hasher.Add(its_transposed, its_tf32);
}

}  // namespace convserve
