// Ops that only move or repeat elements.

#include <algorithm>

#include "kernels/graph/lowering.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

Lowering ReadReshape(Attributes& attributes) {
  return [copies = attributes.Integer("allowzero", 0) == 0](Context& context) {
    const Shape before = context.ShapeOf(0);
    Shape shape = context.Sizes(1);
    for (size_t i = 0; copies && i < std::min(shape.size(), before.size()); ++i) {
      if (shape[i] == 0) shape[i] = before[i];
    }
    if (Product(before) == 0) {
      std::ranges::replace(shape, -1, 0);
    } else {
      GraphBuilder alone;
      shape = alone.type(AddReshape(alone, alone.AddInput({DType::kFloat32, before}), shape)).shape;
    }
    return Reshaped(context.builder, context[0], shape);
  };
}

Lowering ReadFlatten(Attributes& attributes) {
  return [given = attributes.Integer("axis", 1)](Context& context) {
    const Shape shape = context.ShapeOf(0);
    const size_t axis = given == std::ssize(shape) ? given : FromTheStart(given, shape.size());
    return Reshaped(context.builder, context[0], {Product(shape, 0, axis), Product(shape, axis)});
  };
}

// The axes were an attribute before opset 13.
Lowering ReadSqueeze(Attributes& attributes) {
  return [given = attributes.Take<Shape>("axes")](Context& context) {
    const Shape before = context.ShapeOf(0);
    const Shape axes = FromTheStart(context.List(given, 1), before.size());
    Shape shape;
    for (const int64_t axis : AllAxes(before.size())) {
      const bool named = std::ranges::count(axes, axis) > 0;
      if (named && before[axis] != 1) Refuse("axis {} of {} is not 1", axis, ToString(before));
      if (axes.empty() ? before[axis] != 1 : !named) shape.push_back(before[axis]);
    }
    if (axes.empty() && context.batching) context.batching->NoteSqueeze(context[0]);
    return Reshaped(context.builder, context[0], shape);
  };
}

Lowering ReadUnsqueeze(Attributes& attributes) {
  return [given = attributes.Take<Shape>("axes")](Context& context) {
    Shape shape = context.ShapeOf(0);
    Shape axes = given ? *given : context.Integers(1);
    axes = FromTheStart(axes, shape.size() + axes.size());
    std::ranges::sort(axes);
    for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return Reshaped(context.builder, context[0], shape);
  };
}

Lowering ReadTranspose(Attributes& attributes) {
  return [given = attributes.Take<Shape>("perm")](Context& context) {
    const Shape before = context.ShapeOf(0);
    Shape order = AllAxes(before.size());
    std::ranges::reverse(order);
    if (given) order = FromTheStart(*given, before.size());
    if (order.size() != before.size())
      Refuse("perm is {}, but the input is {}", ToString(order), ToString(before));
    return Transposed(context.builder, context[0], order);
  };
}

ValueId NoteSized(Context& context, ValueId result) {
  if (context.batching) context.batching->NoteSizedBy(result, context[1]);
  return result;
}

Outputs Expand(Context& context) {
  return NoteSized(context, Expanded(context.builder, context[0], context.Sizes(1)));
}

Outputs Tile(Context& context) {
  GraphBuilder& builder = context.builder;
  // The number of samples may repeat a constant, as for a class token.
  const Shape repeats = context.IsKnown(0) ? context.Sizes(1) : context.Integers(1);
  Shape shape = context.ShapeOf(0);
  CheckLength("repeats", repeats.size(), shape.size());
  ValueId x = context[0];
  for (const int64_t axis : AllAxes(shape.size())) {
    if (repeats[axis] == 1) continue;
    Shape apart = shape;
    apart.insert(apart.begin() + axis, 1);
    x = Reshaped(builder, x, apart);
    apart[axis] = repeats[axis];
    x = Expanded(builder, x, apart);
    shape[axis] *= repeats[axis];
    x = Reshaped(builder, x, shape);
  }
  return NoteSized(context, x);
}

// Moves blocks of pixels into the channels, or the reverse.
OpReader Shuffle(bool to_space) {
  return {
      1, [to_space](Attributes& attributes) -> Lowering {
        const int64_t side = attributes.Require<int64_t>("blocksize");
        CheckExtent("blocksize", {side, side});
        const bool depth_first = attributes.Choose<bool>("mode", {{"DCR", true}, {"CRD", false}});
        return [=](Context& context) {
          GraphBuilder& builder = context.builder;
          const TensorType type = builder.type(context[0]);
          CheckImage("input", type);
          const int64_t n = type.batch();
          const int64_t c = type.channels();
          const int64_t h = type.height();
          const int64_t w = type.width();
          if (to_space ? c % (side * side) != 0 : h % side != 0 || w % side != 0) {
            Refuse("{} does not hold whole blocks of {}", ToString(type.shape), side);
          }
          if (!to_space) {
            const ValueId blocks =
                Reshaped(builder, context[0], {n, c, h / side, side, w / side, side});
            const Shape order = depth_first ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4};
            return Reshaped(builder, Transposed(builder, blocks, order),
                            {n, c * side * side, h / side, w / side});
          }
          const int64_t depth = c / side / side;
          const ValueId blocks = Reshaped(
              builder, context[0],
              depth_first ? Shape{n, side, side, depth, h, w} : Shape{n, depth, side, side, h, w});
          const Shape order = depth_first ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3};
          return Reshaped(builder, Transposed(builder, blocks, order),
                          {n, depth, h * side, w * side});
        };
      }};
}

Lowering ReadDropout(Attributes& attributes) {
  attributes.Discard({"ratio", "seed"});
  return [masks = attributes.outputs > 1](Context& context) -> Outputs {
    if (context.Has(2) && context.Scalar(2) != 0) Refuse("it is in training mode");
    if (!masks) return context[0];
    const ValueId yes = AddNumbers(context.builder, {DType::kBool}, {1});
    return std::vector{context[0],
                       context.builder.AddNode(Elementwise{ElementwiseKind::kFirst, DType::kBool},
                                               {yes, context[0]})};
  };
}

}  // namespace

OpTable ReshapingOps() {
  return {
      {"DepthToSpace", Shuffle(true)},
      {"Dropout", {3, ReadDropout}},
      {"Expand", Plain(2, Expand)},
      {"Flatten", {1, ReadFlatten}},
      {"Identity", Plain(1, [](Context& context) { return context[0]; })},
      {"Reshape", {2, ReadReshape}},
      {"SpaceToDepth", Shuffle(false)},
      {"Squeeze", {2, ReadSqueeze}},
      {"Tile", Plain(2, Tile)},
      {"Transpose", {1, ReadTranspose}},
      {"Unsqueeze", {2, ReadUnsqueeze}},
  };
}

}  // namespace convserve::onnx
