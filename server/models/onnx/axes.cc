#include "server/models/onnx/axes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/graph/lowering.h"
#include "kernels/tensor/error.h"

namespace convserve::onnx {

ValueId AsImage(Context& context, ValueId input, size_t first, size_t end) {
  const Value value = context.builder.value(input);
  const Shape& shape = value.type.shape;
  context.mixes_samples |= first == 0 && !value.constant;
  return AddReshape(context.builder, input,
                    {first > 0 ? shape[0] : 1, first > 0 ? Product(shape, 1, first) : 1,
                     Product(shape, first, end), Product(shape, end, shape.size())});
}

ValueId Transposed(Context& context, ValueId input, const Shape& order) {
  GraphBuilder& builder = context.builder;
  const Shape shape = builder.type(input).shape;
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  if (order == Shape{0, 3, 1, 2}) {
    return builder.AddNode(Reshape{{result.begin() + 1, result.end()}, Format::kChannelsLast},
                           {InFormat(builder, input, Format::kContiguous)});
  }
  context.mixes_samples |= !order.empty() && order[0] != 0 && !builder.value(input).constant;

  // A change to channels-last moves a run of axes to the end, so the runs go there in turn.
  Shape now(shape.size());
  std::iota(now.begin(), now.end(), 0);
  const auto size = [&](const int64_t* first, const int64_t* end) {
    return std::accumulate(first, end, int64_t{1},
                           [&](int64_t product, int64_t axis) { return product * shape[axis]; });
  };
  const auto* run = std::is_sorted_until(order.begin(), order.end());
  while (run != order.end()) {
    auto* const first = std::ranges::find(now, *run);
    auto* const end = std::mismatch(first, now.end(), run, order.end()).first;
    const Shape image = {size(now.begin(), first), size(first, end), 1, size(end, now.end())};
    input = InFormat(builder, AddReshape(builder, input, image), Format::kChannelsLast);
    input = builder.AddNode(Reshape{{image[1] * image[3]}}, {input});
    run += end - first;
    std::rotate(first, end, now.end());
  }
  return AddReshape(builder, input, result);
}

ValueId Padded(Context& context, ValueId input, Shape before, Shape after, PadMode mode,
               double value) {
  GraphBuilder& builder = context.builder;
  if (mode != PadMode::kConstant) {
    // Our Pad crops only in its constant mode, and ONNX crops first.
    const auto take_crops = [](Shape& amounts) {
      Shape crops;
      for (int64_t& amount : amounts) crops.push_back(amount < 0 ? std::exchange(amount, 0) : 0);
      return crops;
    };
    input = Padded(context, input, take_crops(before), take_crops(after));
  }
  if (before.size() == 4) {
    const Sides sides{std::exchange(before[2], 0), std::exchange(before[3], 0),
                      std::exchange(after[2], 0), std::exchange(after[3], 0)};
    if (sides != Sides{}) input = builder.AddNode(Pad{sides, mode, value}, {input});
  }
  for (size_t axis = 0; axis < before.size(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    Shape shape = builder.type(input).shape;
    input = builder.AddNode(Pad{{before[axis], 0, after[axis], 0}, mode, value},
                            {AsImage(context, input, axis, axis + 1)});
    shape[axis] = builder.type(input).height();
    input = AddReshape(builder, input, shape);
  }
  return input;
}

Shape StridesOf(const Shape& shape) {
  Shape strides;
  for (size_t i = 0; i < shape.size(); ++i) strides.push_back(Product(shape, i + 1, shape.size()));
  return strides;
}

Numbers Strided(Context& context, const Numbers& input, const Shape& shape, const Shape& strides,
                int64_t first) {
  Numbers result = context.Make(input.element, shape);
  for (size_t i = 0; i < result.values.size(); ++i) {
    int64_t from = first;
    auto rest = static_cast<int64_t>(i);
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      from += rest % shape[axis] * strides[axis];
    }
    result.values[i] = input.values[from];
  }
  return result;
}

Shape BroadcastShape(const Shape& a, const Shape& b) {
  const std::array<TensorType, 2> operands = {{{DType::kFloat32, a}, {DType::kFloat32, b}}};
  const TensorType result = Binary{}.Infer(operands).output;
  CheckSize("the result", result);
  return result.shape;
}

Numbers BroadcastTo(Context& context, const Numbers& input, const Shape& shape) {
  Shape strides = StridesOf(input.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (input.shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return Strided(context, input, shape, strides);
}

}  // namespace convserve::onnx
