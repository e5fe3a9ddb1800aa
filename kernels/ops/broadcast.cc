#include "kernels/ops/broadcast.h"

#include <algorithm>
#include <vector>

#include "kernels/tensor/error.h"

namespace convserve {

Shape BroadcastShape(Operands operands) {
  Shape shape;
  for (const TensorType& operand : operands) {
    const Shape before = shape;
    const Shape& own = operand.shape;
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (size_t i = 0; i < own.size(); ++i) {
      int64_t& size = shape[shape.size() - own.size() + i];
      if (size == 1) size = own[i];
      if (own[i] != 1 && own[i] != size) {
        Refuse("shapes {} and {} do not broadcast: counted from the last, axes must be equal or 1",
               ToString(before), ToString(own));
      }
    }
  }
  return shape;
}

Shape BroadcastStrides(const TensorType& operand, size_t rank) {
  Shape strides = StridesOf(operand);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (operand.shape[axis] == 1) strides[axis] = 0;
  }
  // A constant of one element may have more axes than an output that was flattened.
  strides.insert(strides.begin(), rank, 0);
  return {strides.end() - rank, strides.end()};
}

Loops LoopsOver(const TensorType& output, std::span<const Shape> strides) {
  static_assert(Loops::kMost == kMaxRank);
  Loops loops{.sizes = {1}};
  const Shape order = AxesInMemory(output);
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (output.shape[*axis] == 1) continue;
    const int last = loops.count - 1;
    bool merges = last >= 0;
    for (size_t k = 0; merges && k < strides.size(); ++k) {
      merges = strides[k][*axis] == loops.strides[last][k] * loops.sizes[last];
    }
    if (merges) {
      loops.sizes[last] *= output.shape[*axis];
      continue;
    }
    for (size_t k = 0; k < strides.size(); ++k) loops.strides[loops.count][k] = strides[k][*axis];
    loops.sizes[loops.count++] = output.shape[*axis];
  }
  loops.count = std::max(loops.count, 1);
  return loops;
}

Loops BroadcastLoops(Operands operands, const TensorType& output) {
  std::vector<Shape> strides;
  for (const TensorType& operand : operands) {
    strides.push_back(BroadcastStrides(operand, output.shape.size()));
  }
  return LoopsOver(output, strides);
}

}  // namespace convserve
