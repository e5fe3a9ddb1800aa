// Ops that make constants, from attributes or from the inputs' shapes.

#include <algorithm>
#include <array>
#include <cmath>

#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

using Pointer = std::shared_ptr<const Constant>;

template <typename List>
Pointer ListOf(DType dtype, const List& list, bool scalar = false) {
  const auto* bytes = reinterpret_cast<const char*>(list.data());
  const TensorType type{dtype, scalar ? Shape{} : Shape{std::ssize(list)}};
  return MakeConstant(type, {bytes, bytes + type.bytes()});
}

Pointer Usable(const Literal& value) {
  if (const auto* unusable = std::get_if<Unusable>(&value))
    Refuse("its value {}", unusable->reason);
  return std::get<Pointer>(value);
}

Pointer TakeValue(Attributes& attributes) {
  if (const auto one = attributes.Take<int64_t>("value_int"))
    return ListOf(DType::kInt64, std::array{*one}, true);
  if (const auto one = attributes.Take<float>("value_float"))
    return ListOf(DType::kFloat32, std::array{*one}, true);
  if (const auto list = attributes.Take<Shape>("value_ints")) return ListOf(DType::kInt64, *list);
  if (const auto list = attributes.Take<std::vector<float>>("value_floats"))
    return ListOf(DType::kFloat32, *list);
  return Usable(attributes.Require<Literal>("value"));
}

Lowering ReadConstant(Attributes& attributes) {
  return [value = TakeValue(attributes)](Context& context) {
    return context.builder.AddConstant(value);
  };
}

Lowering ReadConstantOfShape(Attributes& attributes) {
  const Pointer fill =
      Usable(attributes.Take<Literal>("value").value_or(ListOf(DType::kFloat32, std::array{0.0F})));
  if (fill->type.elements() != 1)
    Refuse("its value has {} numbers; expected 1", fill->type.elements());
  return [fill](Context& context) {
    const ValueId result = Expanded(
        context.builder, context.builder.AddValue({{fill->type.dtype}, fill}), context.Sizes(0));
    if (context.batching) context.batching->NoteSizedBy(result, context[0]);
    return result;
  };
}

ValueId AddShape(Context& context) {
  const ValueId shape = context.builder.AddConstant(ListOf(DType::kInt64, context.ShapeOf(0)));
  if (context.batching) context.batching->NoteShape(context[0], shape);
  return shape;
}

Lowering ReadShape(Attributes& attributes) {
  return [start = attributes.Integer("start", 0),
          end = attributes.Integer("end", kMaxRank)](Context& context) {
    const int64_t rank = std::ssize(context.ShapeOf(0));
    const auto place = [&](int64_t axis) {
      return std::clamp<int64_t>(Unwrapped(axis, rank), 0, rank);
    };
    const int64_t count = std::max<int64_t>(place(end) - place(start), 0);
    return count == rank ? AddShape(context)
                         : Sliced(context.builder, AddShape(context), 0, place(start), count);
  };
}

Outputs Size(Context& context) {
  return Reshaped(context.builder,
                  Reduced(context.builder, ReduceKind::kProduct, AddShape(context), {0}), {});
}

Lowering ReadRange(Attributes& attributes) {
  attributes.Discard({"stash_type"});
  return [](Context& context) {
    GraphBuilder& builder = context.builder;
    const bool numbers_samples = context.CountsSamples(context[1]) && !IsReal(context.DTypeOf(1));
    const double end = numbers_samples ? context.Sizes(1)[0] : context.Scalar(1);
    const double count = std::ceil((end - context.Scalar(0)) / context.Scalar(2));
    if (!(count < 0x1p46)) Refuse("it would give {} numbers", count);
    const ValueId start = Widened(builder, Reshaped(builder, context[0], {}));
    const ValueId steps =
        Cast(builder, AddIota(builder, std::max(count, 0.0)), builder.type(start).dtype);
    const ValueId offsets = Applied(builder, ElementwiseKind::kMultiply,
                                    {steps, Widened(builder, Reshaped(builder, context[2], {}))});
    const ValueId range = Cast(builder, Applied(builder, ElementwiseKind::kAdd, {offsets, start}),
                               context.DTypeOf(0));
    if (numbers_samples) context.batching->NoteNumbering(range);
    return range;
  };
}

// Compares each column of a matrix, less `offset`, with each row.
ValueId AgainstTheDiagonal(Context& context, ElementwiseKind kind, bool row_first, int64_t offset) {
  GraphBuilder& builder = context.builder;
  const Shape shape = context.ShapeOf(0);
  if (shape.size() < 2) Refuse("the input is {}; expected a matrix", ToString(shape));
  const ValueId rows = Reshaped(builder, AddIota(builder, shape.end()[-2]), {shape.end()[-2], 1});
  const ValueId shift = builder.AddConstant(ListOf(DType::kInt64, std::array{offset}));
  const ValueId columns =
      Applied(builder, ElementwiseKind::kSubtract, {AddIota(builder, shape.back()), shift});
  return Applied(builder, kind, {row_first ? rows : columns, row_first ? columns : rows});
}

Lowering ReadEyeLike(Attributes& attributes) {
  const auto given = attributes.Take<int64_t>("dtype");
  return [dtype = given ? std::optional(RequireDType(*given)) : std::nullopt,
          k = attributes.Integer("k", 0)](Context& context) {
    return Cast(context.builder, AgainstTheDiagonal(context, ElementwiseKind::kEqual, true, k),
                dtype.value_or(context.DTypeOf(0)));
  };
}

Lowering ReadTrilu(Attributes& attributes) {
  return [upper = attributes.Integer("upper", 1) != 0](Context& context) {
    const Shape k = context.List({}, 1);
    const ValueId kept =
        AgainstTheDiagonal(context, ElementwiseKind::kLessOrEqual, upper, k.empty() ? 0 : k[0]);
    if (context.batching && context.ShapeOf(0).size() == 2)
      context.batching->Fail("works along the axis of samples");
    return Applied(context.builder, ElementwiseKind::kSelect,
                   {kept, context[0], AddScalar(context.builder, context[0], 0)});
  };
}

}  // namespace

OpTable ConstantOps() {
  return {
      {"Constant", {0, ReadConstant}}, {"ConstantOfShape", {1, ReadConstantOfShape}},
      {"EyeLike", {1, ReadEyeLike}},   {"Range", {3, ReadRange}},
      {"Shape", {1, ReadShape}},       {"Size", Plain(1, Size)},
      {"Trilu", {2, ReadTrilu}},
  };
}

}  // namespace convserve::onnx
