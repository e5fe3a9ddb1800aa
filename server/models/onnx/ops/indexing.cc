// Ops that read or write the places that a tensor names.

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/tensor/number.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

Lowering ReadGather(Attributes& attributes) {
  return [given = attributes.Integer("axis", 0)](Context& context) {
    const int64_t axis = FromTheStart(given, context.ShapeOf(0).size());
    context.CheckIndices(context[1], context.ShapeOf(0)[axis]);
    return Gathered(context.builder, context[0], context[1], axis);
  };
}

// Refuses indices that have another rank than the data, or are longer on another axis.
int64_t CheckElementIndices(Context& context, int64_t given) {
  const Shape data = context.ShapeOf(0);
  Shape indices = context.ShapeOf(1);
  const int64_t axis = FromTheStart(given, data.size());
  if (indices.size() == data.size()) indices[axis] = 0;
  if (!std::ranges::equal(indices, data, std::less_equal<>())) {
    Refuse("indices {} do not fit data {}", ToString(context.ShapeOf(1)), ToString(data));
  }
  context.CheckIndices(context[1], data[axis]);
  return axis;
}

Lowering ReadGatherElements(Attributes& attributes) {
  return [given = attributes.Integer("axis", 0)](Context& context) {
    const int64_t axis = CheckElementIndices(context, given);
    const Shape shape = context.ShapeOf(1);
    ValueId data = context[0];
    for (const int64_t other : AllAxes(shape.size())) {
      if (other != axis && shape[other] != context.ShapeOf(0)[other])
        data = Sliced(context.builder, data, other, 0, shape[other]);
    }
    return context.builder.AddNode(Take{axis}, {data, context[1]});
  };
}

// Input 0 as [batch..., items, rest], and for input 1's tuples, the items as [batch..., tuples, 1].
struct Tuples {
  ValueId data;
  ValueId items;
  Shape picked;  // the shape of what they pick
};

// Whether input 1 is known, and each tuple begins with its own place on axis 0. PyTorch writes
// `x[..., :2] = y` so, and then axis 0 is a batch, whatever the op says.
bool NumbersItsSamples(Context& context) {
  const Shape data = context.ShapeOf(0);
  const Shape indices = context.ShapeOf(1);
  if (!context.builder.is_constant(context[1]) || indices.size() < 2 || indices.back() < 2 ||
      data.empty() || indices[0] != data[0]) {
    return false;
  }
  const std::vector<int64_t> tuples = ToIntegers(context.builder.value(context[1]).view());
  for (int64_t i = 0; i < std::ssize(tuples); i += indices.back()) {
    if (tuples[i] != i / Product(indices, 1)) return false;
  }
  return true;
}

Tuples Flattened(Context& context, int64_t batch_axes) {
  GraphBuilder& builder = context.builder;
  const Shape data = context.ShapeOf(0);
  Shape indices = context.ShapeOf(1);
  if (batch_axes < 0 || batch_axes >= std::ssize(indices) || indices.back() < 1 ||
      batch_axes + indices.back() > std::ssize(data) ||
      !std::equal(data.begin(), data.begin() + batch_axes, indices.begin())) {
    Refuse("indices {} do not fit data {}", ToString(indices), ToString(data));
  }
  const int64_t first = batch_axes;
  const int64_t end = first + indices.back();
  if (first == 0 && NumbersItsSamples(context)) batch_axes = 1;
  const ValueId tuples = Cast(builder, context[1], DType::kInt64);
  ValueId items = AddScalar(builder, tuples, 0);
  for (int64_t axis = batch_axes; axis < end; ++axis) {
    const ValueId index = Sliced(builder, tuples, indices.size() - 1, axis - first, 1);
    context.CheckIndices(index, data[axis]);
    const ValueId size = AddScalar(builder, tuples, data[axis]);
    items = Applied(
        builder, kAdd,
        {Applied(builder, kMultiply, {items, size}), Applied(builder, kModulo, {index, size})});
  }
  indices.pop_back();
  const auto shape = [&](int64_t middle, int64_t last) {
    Shape result(data.begin(), data.begin() + batch_axes);
    result.insert(result.end(), {middle, last});
    return result;
  };
  Tuples result{
      Reshaped(builder, context[0], shape(Product(data, batch_axes, end), Product(data, end))),
      Reshaped(builder, items, shape(Product(indices, batch_axes), 1)), indices};
  result.picked.insert(result.picked.end(), data.begin() + end, data.end());
  return result;
}

Lowering ReadGatherNd(Attributes& attributes) {
  return [batch_axes = attributes.Integer("batch_dims", 0)](Context& context) {
    const auto [data, items, picked] = Flattened(context, batch_axes);
    const int64_t axis = std::ssize(context.builder.type(data).shape) - 2;
    return Reshaped(context.builder, context.builder.AddNode(Take{axis}, {data, items}), picked);
  };
}

// kDivide stands for the mean.
ElementwiseKind TakeMerge(Attributes& attributes) {
  return attributes.Choose<ElementwiseKind>("reduction", {{"none", kFirst},
                                                          {"add", kAdd},
                                                          {"mul", kMultiply},
                                                          {"min", kMin},
                                                          {"max", kMax},
                                                          {"mean", kDivide}});
}

ValueId Scattered(GraphBuilder& builder, Scatter op, ValueId data, ValueId indices,
                  ValueId updates) {
  if (op.merge != kDivide) return builder.AddNode(op, {data, indices, updates});
  op.merge = kAdd;
  const DType dtype = builder.type(data).dtype;
  const DType wide = IsReal(dtype) ? DType::kFloat64 : DType::kInt64;
  const auto ones = [&](ValueId like) {
    return AddFilled(builder, builder.type(like).With(wide), 1);
  };
  const ValueId counts = builder.AddNode(op, {ones(data), indices, ones(updates)});
  ValueId sums =
      builder.AddNode(op, {Cast(builder, data, wide), indices, Cast(builder, updates, wide)});
  // A mean of integers is rounded down.
  if (!IsReal(dtype))
    sums = Applied(builder, kSubtract, {sums, Applied(builder, kModulo, {sums, counts})});
  return Cast(builder, Applied(builder, kDivide, {sums, counts}), dtype);
}

Lowering ReadScatterElements(Attributes& attributes) {
  return [given = attributes.Integer("axis", 0), merge = TakeMerge(attributes)](Context& context) {
    GraphBuilder& builder = context.builder;
    const int64_t axis = CheckElementIndices(context, given);
    if (Product(context.ShapeOf(1)) == 0) return context[0];
    // The lines that the indices leave out get one that is out of range.
    Shape after = context.ShapeOf(0);
    for (const int64_t other : AllAxes(after.size()))
      after[other] = other == axis ? 0 : after[other] - context.ShapeOf(1)[other];
    const Shape none(after.size());
    const ValueId indices = Cast(builder, context[1], DType::kInt64);
    return Scattered(builder, {axis, merge}, context[0],
                     Padded(builder, indices, none, after,
                            AddScalar(builder, indices, context.ShapeOf(0)[axis])),
                     Padded(builder, context[2], none, after, AddScalar(builder, context[2], 0)));
  };
}

Lowering ReadScatterNd(Attributes& attributes) {
  return [merge = TakeMerge(attributes)](Context& context) {
    GraphBuilder& builder = context.builder;
    const auto [data, items, picked] = Flattened(context, 0);
    if (context.ShapeOf(2) != picked)
      Refuse("the updates are {}; expected {}", ToString(context.ShapeOf(2)), ToString(picked));
    const Shape whole = builder.type(data).shape;
    const int64_t axis = std::ssize(whole) - 2;
    Shape shape = builder.type(items).shape;
    shape.back() = whole.back();
    if (Product(shape) == 0) return context[0];
    const ValueId updates = Reshaped(builder, context[2], shape);
    if (merge != kFirst || !builder.is_constant(items)) {
      return Reshaped(
          builder,
          Scattered(builder, {axis, merge}, data, Expanded(builder, items, shape), updates),
          context.ShapeOf(0));
    }
    // With known places, each item of the result can be fetched on its own.
    Shape line = builder.type(items).shape;
    line[axis] += whole[axis];
    const ValueId sources =
        Expanded(builder, Reshaped(builder, AddIota(builder, line[axis]), {line[axis], 1}), line);
    const ValueId chosen =
        builder.AddNode(Scatter{axis}, {Sliced(builder, sources, axis, 0, whole[axis]), items,
                                        Sliced(builder, sources, axis, whole[axis], shape[axis])});
    return Reshaped(builder,
                    builder.AddNode(Take{axis}, {Joined(builder, {data, updates}, axis), chosen}),
                    context.ShapeOf(0));
  };
}

// The numbers up to `size` along `axis`, for a tensor of `rank`.
ValueId PlacesAlong(GraphBuilder& builder, int64_t size, int64_t axis, size_t rank) {
  Shape line(rank - axis, 1);
  line[0] = size;
  return Reshaped(builder, AddIota(builder, size), line);
}

Lowering ReadOneHot(Attributes& attributes) {
  return [given = attributes.Integer("axis", -1)](Context& context) {
    GraphBuilder& builder = context.builder;
    Shape shape = context.ShapeOf(0);
    const int64_t axis = FromTheStart(given, shape.size() + 1);
    const auto depth = static_cast<int64_t>(std::fmin(std::fmax(context.Scalar(1), 0), 0x1p47));
    shape.insert(shape.begin() + axis, 1);
    const ValueId indices = Reshaped(builder, Cast(builder, context[0], DType::kInt64), shape);
    const ValueId places = PlacesAlong(builder, depth, axis, shape.size());
    const ValueId from_the_end =
        Applied(builder, kSubtract, {places, AddScalar(builder, places, depth)});
    const ValueId hot = Applied(builder, kOr,
                                {Applied(builder, kEqual, {indices, places}),
                                 Applied(builder, kEqual, {indices, from_the_end})});
    const ValueId values = Reshaped(builder, context[2], {2});
    return Applied(builder, kSelect,
                   {hot, Sliced(builder, values, 0, 1, 1), Sliced(builder, values, 0, 0, 1)});
  };
}

Lowering ReadReverseSequence(Attributes& attributes) {
  return [batch = FromTheStart(attributes.Integer("batch_axis", 1), 2),
          time = FromTheStart(attributes.Integer("time_axis", 0), 2)](Context& context) {
    GraphBuilder& builder = context.builder;
    const Shape shape = context.ShapeOf(0);
    if (shape.size() < 2 || batch == time)
      Refuse("{} has no axes of batch and of time", ToString(shape));
    Shape line(shape.size(), 1);
    line[batch] = shape[batch];
    const ValueId lengths = Reshaped(builder, Cast(builder, context[1], DType::kInt64), line);
    const ValueId last = Applied(builder, kSubtract, {lengths, AddScalar(builder, lengths, 1)});
    context.CheckIndices(last, shape[time]);
    const ValueId places = PlacesAlong(builder, shape[time], time, shape.size());
    const ValueId sources = Applied(builder, kSelect,
                                    {Applied(builder, kLess, {places, lengths}),
                                     Applied(builder, kSubtract, {last, places}), places});
    return builder.AddNode(Take{time}, {context[0], sources});
  };
}

}  // namespace

OpTable IndexingOps() {
  return {
      {"Gather", {2, ReadGather}},
      {"GatherElements", {2, ReadGatherElements}},
      {"GatherND", {2, ReadGatherNd}},
      {"OneHot", {3, ReadOneHot}},
      {"ReverseSequence", {2, ReadReverseSequence}},
      {"Scatter", {3, ReadScatterElements}},
      {"ScatterElements", {3, ReadScatterElements}},
      {"ScatterND", {3, ReadScatterNd}},
  };
}

}  // namespace convserve::onnx
