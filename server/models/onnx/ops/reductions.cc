// Ops that sum, search or sort along axes.

#include <algorithm>
#include <limits>

#include "server/models/onnx/ops.h"
#include "server/models/onnx/quantized.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;
using Reducer = std::function<ValueId(Context&, ValueId x, const Shape& axes)>;

Reducer By(ReduceKind kind) {
  return [kind](Context& context, ValueId x, const Shape& axes) {
    const TensorType type = context.builder.type(x);
    const bool pools = kind == ReduceKind::kMean || kind == ReduceKind::kMax;
    if (pools && context.dequantized.contains(x) && type.shape.size() == 4 && axes == Shape{2, 3}) {
      return Pooled(context,
                    {kind == ReduceKind::kMax ? PoolKind::kMax : PoolKind::kAverage,
                     {type.height(), type.width()}},
                    x);
    }
    return Reduced(context.builder, kind, x, axes);
  };
}

// A sum with one step before it and one after, which rounds once. kFirst stands for no step, and
// kMultiply for the square.
Reducer Around(ElementwiseKind before, ElementwiseKind after) {
  return [=](Context& context, ValueId input, const Shape& axes) {
    GraphBuilder& builder = context.builder;
    const DType dtype = builder.type(input).dtype;
    ValueId x = after != kFirst && !IsReal(dtype) ? Cast(builder, input, DType::kFloat64)
                                                  : Widened(builder, input);
    if (before != kFirst) x = Applied(builder, before, std::vector(before == kMultiply ? 2 : 1, x));
    x = Reduced(builder, ReduceKind::kSum, x, axes);
    return Cast(builder, after == kFirst ? x : Applied(builder, after, {x}), dtype);
  };
}

ValueId Dropping(GraphBuilder& builder, ValueId x, const Shape& axes) {
  Shape shape = builder.type(x).shape;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return Reshaped(builder, x, shape);
}

OpReader Reduction(const Reducer& reduce) {
  return {2, [=](Attributes& attributes) -> Lowering {
            return [=, given = attributes.Take<Shape>("axes"),
                    keep = attributes.Integer("keepdims", 1) != 0,
                    noop = attributes.Integer("noop_with_empty_axes", 0) != 0](Context& context) {
              const size_t rank = context.ShapeOf(0).size();
              Shape axes = FromTheStart(context.List(given, 1), rank);
              if (axes.empty() && !noop) axes = AllAxes(rank);
              std::ranges::sort(axes);
              const ValueId result = reduce(context, context[0], axes);
              return keep ? result : Dropping(context.builder, result, axes);
            };
          }};
}

OpReader GlobalPool(ReduceKind kind) {
  return Plain(1, [kind](Context& context) {
    return By(kind)(context, context[0], AxesFrom(2, context.ShapeOf(0).size()));
  });
}

OpReader Search(ReduceKind first, ReduceKind last) {
  return {1, [=](Attributes& attributes) -> Lowering {
            return [kind = attributes.Integer("select_last_index", 0) != 0 ? last : first,
                    given = attributes.Integer("axis", 0),
                    keep = attributes.Integer("keepdims", 1) != 0](Context& context) {
              const int64_t axis = FromTheStart(given, context.ShapeOf(0).size());
              const ValueId found = context.builder.AddNode(Reduce{kind, axis}, {context[0]});
              return keep ? found : Dropping(context.builder, found, {axis});
            };
          }};
}

OpReader Running(ReduceKind kind) {
  return {2, [kind](Attributes& attributes) -> Lowering {
            return [kind, exclusive = attributes.Integer("exclusive", 0) != 0,
                    reverse = attributes.Integer("reverse", 0) != 0](Context& context) {
              GraphBuilder& builder = context.builder;
              const Shape shape = context.ShapeOf(0);
              const Shape given = context.Integers(1);
              CheckLength("axis", given.size(), 1);
              const int64_t axis = FromTheStart(given[0], shape.size());
              const auto turned = [&](ValueId x) {
                return reverse ? Sliced(builder, x, axis, shape[axis] - 1, shape[axis], -1) : x;
              };
              ValueId x = builder.AddNode(Reduce{kind, axis, true}, {turned(context[0])});
              if (exclusive) {
                Shape before(shape.size());
                Shape after(shape.size());
                before[axis] = 1;
                after[axis] = -1;
                x = Padded(builder, x, before, after,
                           AddScalar(builder, x, kind == ReduceKind::kSum ? 0 : 1));
              }
              return turned(x);
            };
          }};
}

Lowering ReadLogCumSumExp(Attributes& attributes) {
  return [given = attributes.Integer("axis", 0)](Context& context) {
    const int64_t axis = FromTheStart(given, context.ShapeOf(0).size());
    return context.builder.AddNode(Reduce{ReduceKind::kLogSumExp, axis, true}, {context[0]});
  };
}

// k was an attribute before opset 10. The results are always sorted.
Lowering ReadTopK(Attributes& attributes) {
  attributes.Discard({"sorted"});
  return [given = attributes.Integer("axis", -1), largest = attributes.Integer("largest", 1) != 0,
          k = attributes.Take<int64_t>("k")](Context& context) {
    const int64_t axis = FromTheStart(given, context.ShapeOf(0).size());
    const Shape count = k ? Shape{*k} : context.Integers(1);
    CheckLength("k", count.size(), 1);
    const ValueId indices = context.builder.AddNode(TopK{axis, count[0], largest}, {context[0]});
    return std::vector{context.builder.AddNode(Take{axis}, {context[0], indices}), indices};
  };
}

}  // namespace

OpTable ReductionOps() {
  return {
      {"ArgMax", Search(ReduceKind::kArgMax, ReduceKind::kLastArgMax)},
      {"ArgMin", Search(ReduceKind::kArgMin, ReduceKind::kLastArgMin)},
      {"CumProd", Running(ReduceKind::kProduct)},
      {"CumSum", Running(ReduceKind::kSum)},
      {"GlobalAveragePool", GlobalPool(ReduceKind::kMean)},
      {"GlobalMaxPool", GlobalPool(ReduceKind::kMax)},
      {"LogCumSumExp", {1, ReadLogCumSumExp}},
      {"ReduceL1", Reduction(Around(kAbs, kFirst))},
      {"ReduceL2", Reduction(Around(kMultiply, kSqrt))},
      {"ReduceLogSum", Reduction(Around(kFirst, kLog))},
      {"ReduceLogSumExp", Reduction(By(ReduceKind::kLogSumExp))},
      {"ReduceMax", Reduction(By(ReduceKind::kMax))},
      {"ReduceMean", Reduction(By(ReduceKind::kMean))},
      {"ReduceMin", Reduction(By(ReduceKind::kMin))},
      {"ReduceProd", Reduction(By(ReduceKind::kProduct))},
      {"ReduceSum", Reduction(By(ReduceKind::kSum))},
      {"ReduceSumSquare", Reduction(Around(kMultiply, kFirst))},
      {"TopK", {2, ReadTopK}},
  };
}

}  // namespace convserve::onnx
