#include "kernels/ops/binary.h"

#include <algorithm>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// The operand's strides along the axes of an output of `rank`: 0 where it is repeated.
Shape StridesOf(const TensorType& operand, size_t rank) {
  Shape strides(rank);
  int64_t stride = 1;
  const Shape order = AxesInMemory(operand);
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (operand.shape[*axis] > 1) strides[rank - order.size() + *axis] = stride;
    stride *= operand.shape[*axis];
  }
  return strides;
}

}  // namespace

Signature Binary::Infer(Operands operands) const {
  CheckOperandCount("an elementwise op on two tensors", operands, 2, 2);
  const TensorType& a = operands[0];
  const TensorType& b = operands[1];
  CheckFloat("the first operand", a);
  if (b.dtype != a.dtype) {
    Refuse("the operands' dtypes are {} and {}; they must be equal", Name(a.dtype), Name(b.dtype));
  }
  const auto [shorter, longer] = std::minmax(
      a.shape, b.shape, [](const Shape& x, const Shape& y) { return x.size() < y.size(); });
  Shape shape = longer;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = shape[shape.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) {
      Refuse("shapes {} and {} do not broadcast: counted from the last, axes must be equal or 1",
             ToString(a.shape), ToString(b.shape));
    }
  }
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

Broadcast::Broadcast(Operands operands, const TensorType& output) {
  const size_t rank = output.shape.size();
  const std::array along = {StridesOf(operands[0], rank), StridesOf(operands[1], rank)};
  const auto add = [&](int64_t size, int64_t first, int64_t second) {
    sizes.push_back(size);
    strides[0].push_back(first);
    strides[1].push_back(second);
  };
  for (const int64_t axis : AxesInMemory(output)) {
    const int64_t size = output.shape[axis];
    if (size == 1) continue;
    if (!sizes.empty() && strides[0].back() == along[0][axis] * size &&
        strides[1].back() == along[1][axis] * size) {
      sizes.back() *= size;
      strides[0].back() = along[0][axis];
      strides[1].back() = along[1][axis];
    } else {
      add(size, along[0][axis], along[1][axis]);
    }
  }
  if (sizes.empty()) add(1, 0, 0);
}

}  // namespace convserve
