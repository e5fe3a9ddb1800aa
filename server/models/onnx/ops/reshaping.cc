// Ops that only move elements, of tensors or of shapes.

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/graph/lowering.h"
#include "server/models/onnx/axes.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

// Input 0 under `shape`, one axis of which may be -1.
Symbol Reshaped(Context& context, Shape shape) {
  if (const auto* value = std::get_if<ValueId>(&context[0])) {
    return AddReshape(context.builder, *value, std::move(shape));
  }
  Numbers numbers = context.Passed(0);
  GraphBuilder alone;
  const ValueId like = alone.AddInput({DType::kFloat32, numbers.shape});
  numbers.shape = alone.type(AddReshape(alone, like, std::move(shape))).shape;
  return numbers;
}

Lowering ReadReshape(Attributes& attributes) {
  return [copies = attributes.Integer("allowzero", 0) == 0](Context& context) {
    const Shape before = context.ShapeOf(0);
    Shape shape = Context::ToIntegers(context.Passed(1));
    for (size_t i = 0; copies && i < std::min(shape.size(), before.size()); ++i) {
      if (shape[i] == 0) shape[i] = before[i];
    }
    return Reshaped(context, shape);
  };
}

Lowering ReadFlatten(Attributes& attributes) {
  return [given = attributes.Integer("axis", 1)](Context& context) {
    const Shape shape = context.ShapeOf(0);
    const size_t axis = given == std::ssize(shape) ? given : FromTheStart(given, shape.size());
    return Reshaped(context, {Product(shape, 0, axis), Product(shape, axis, shape.size())});
  };
}

// The axes were an attribute before opset 13.
Lowering ReadSqueeze(Attributes& attributes) {
  return [given = attributes.Take<Shape>("axes")](Context& context) {
    const Shape before = context.ShapeOf(0);
    const Shape axes =
        FromTheStart(context.Has(1) ? context.Integers(1) : given.value_or(Shape{}), before.size());
    Shape shape;
    for (int64_t axis = 0; axis < std::ssize(before); ++axis) {
      const bool named = std::ranges::count(axes, axis) > 0;
      if (named && before[axis] != 1) Refuse("axis {} of {} is not 1", axis, ToString(before));
      if (axes.empty() ? before[axis] != 1 : !named) shape.push_back(before[axis]);
    }
    return Reshaped(context, shape);
  };
}

Lowering ReadUnsqueeze(Attributes& attributes) {
  return [given = attributes.Take<Shape>("axes")](Context& context) {
    Shape shape = context.ShapeOf(0);
    Shape axes = given ? *given : context.Integers(1);
    axes = FromTheStart(axes, shape.size() + axes.size());
    std::ranges::sort(axes);
    for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return Reshaped(context, shape);
  };
}

Lowering ReadTranspose(Attributes& attributes) {
  return [given = attributes.Take<Shape>("perm")](Context& context) -> Symbol {
    const Shape before = context.ShapeOf(0);
    Shape order(before.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (given) order = FromTheStart(*given, before.size());
    if (order.size() != before.size()) {
      Refuse("perm is {}, but the input is {}", ToString(order), ToString(before));
    }
    if (!context.IsArithmetic()) return Transposed(context, context.Tensor(0), order);
    Shape shape;
    Shape strides;
    for (const int64_t axis : order) {
      shape.push_back(before[axis]);
      strides.push_back(StridesOf(before)[axis]);
    }
    return Strided(context, context.Passed(0), shape, strides);
  };
}

Numbers JoinNumbers(Context& context, int64_t axis) {
  std::vector<Numbers> parts;
  std::vector<TensorType> types;
  for (size_t i = 0; i < context.count(); ++i) {
    types.push_back({DType::kFloat32, parts.emplace_back(context.Passed(i)).shape});
  }
  Numbers result = context.Make(parts[0].element, Concat{axis}.Infer(types).output.shape);
  auto to = result.values.begin();
  for (int64_t outer = 0; to != result.values.end(); ++outer) {
    for (const Numbers& part : parts) {
      const int64_t size = Product(part.shape, axis, part.shape.size());
      to = std::copy_n(part.values.begin() + outer * size, size, to);
    }
  }
  return result;
}

Lowering ReadConcat(Attributes& attributes) {
  return [given = attributes.Require<int64_t>("axis")](Context& context) -> Symbol {
    const int64_t axis = FromTheStart(given, context.ShapeOf(0).size());
    if (context.IsArithmetic()) return JoinNumbers(context, axis);
    std::vector<ValueId> parts(context.count());
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = context.Tensor(i);
    return parts.size() == 1 ? parts[0] : AddConcat(context.builder, parts, axis);
  };
}

Symbol Expand(Context& context) {
  const Shape before = context.ShapeOf(0);
  const Shape asked =
      context.IsKnown(0) ? context.Integers(1) : Context::ToIntegers(context.Passed(1));
  Shape shape = BroadcastShape(before, asked);
  if (context.IsKnown(0)) return BroadcastTo(context, context.Passed(0), shape);
  // A product with ones, of which there need be many only along the axes that grow.
  for (size_t i = 1; i <= before.size(); ++i) {
    if (before[before.size() - i] == shape[shape.size() - i]) shape[shape.size() - i] = 1;
  }
  const ValueId input = context.Tensor(0);
  const TensorType type = context.builder.type(input);
  CheckFloat("input", type);
  return AddBinary(context.builder, BinaryKind::kMultiply, input,
                   context.AddFilled(type.dtype, shape, 1));
}

}  // namespace

OpTable ReshapingOps() {
  return {
      {"Concat", {kMaxNodes, ReadConcat}},
      {"Expand", Plain(2, Expand)},
      {"Flatten", {1, ReadFlatten}},
      {"Identity", Plain(1, [](Context& context) { return context.Unchanged(0); })},
      {"Reshape", {2, ReadReshape}},
      {"Squeeze", {2, ReadSqueeze}},
      {"Transpose", {1, ReadTranspose}},
      {"Unsqueeze", {2, ReadUnsqueeze}},
  };
}

}  // namespace convserve::onnx
