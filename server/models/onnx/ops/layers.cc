// Layers with no window.

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/graph/lowering.h"
#include "server/models/onnx/axes.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

Shape AxesFrom(int64_t first, size_t rank) {
  Shape axes(std::max<int64_t>(static_cast<int64_t>(rank) - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

ValueId Weight(Context& context, bool transposed) {
  if (!context.IsKnown(1) || context.ShapeOf(1).size() != 2) {
    Refuse("the second input must be a constant with two axes");
  }
  return transposed ? context.Tensor(1) : Transposed(context, context.Tensor(1), {1, 0});
}

ValueId Scaled(Context& context, ValueId value, float factor) {
  if (factor == 1) return value;
  const TensorType type = context.builder.type(value);
  CheckFloat("an input", type);
  return AddBinary(context.builder, BinaryKind::kMultiply, value,
                   context.AddFilled(type.dtype, {}, factor));
}

Lowering ReadGemm(Attributes& attributes) {
  return [alpha = attributes.Float("alpha", 1), beta = attributes.Float("beta", 1),
          transpose_a = attributes.Integer("transA", 0) != 0,
          transpose_b = attributes.Integer("transB", 0) != 0](Context& context) {
    GraphBuilder& builder = context.builder;
    ValueId a = context.Tensor(0);
    if (Shape order = AxesFrom(0, context.ShapeOf(0).size()); transpose_a && order.size() > 1) {
      std::iter_swap(order.rbegin(), order.rbegin() + 1);
      a = Transposed(context, a, order);
    }
    const ValueId b = Weight(context, transpose_b);
    if (!context.Has(2) || beta == 0) return Scaled(context, AddLinear(builder, {a, b}), alpha);

    const ValueId c = Scaled(context, context.Tensor(2), beta);
    const int64_t columns = builder.type(b).shape[0];
    const Shape shape = builder.type(c).shape;
    if (alpha == 1 && context.IsKnown(2) &&
        (shape == Shape{columns} || shape == Shape{1, columns})) {
      return AddLinear(builder, {a, b, AddReshape(builder, c, {columns})});
    }
    return AddBinary(builder, BinaryKind::kAdd, Scaled(context, AddLinear(builder, {a, b}), alpha),
                     c);
  };
}

Symbol MatMul(Context& context) {
  return AddLinear(context.builder, {context.Tensor(0), Weight(context, false)});
}

Lowering ReadBatchNorm(Attributes& attributes) {
  attributes.RequireZero("training_mode");
  attributes.Discard({"momentum"});
  if (attributes.outputs > 1) Refuse("it gives statistics, so it is in training mode");
  return [epsilon = attributes.Float("epsilon", 1e-5F)](Context& context) {
    return AddBatchNorm(context.builder,
                        {context.Tensor(0), context.Tensor(3), context.Tensor(4), context.Tensor(1),
                         context.Tensor(2)},
                        epsilon);
  };
}

Lowering ReadDropout(Attributes& attributes) {
  attributes.Discard({"ratio", "seed"});
  return [](Context& context) {
    if (context.Has(2) && context.Scalar(2) != 0) Refuse("it is in training mode");
    return context.Unchanged(0);
  };
}

ValueId Reduce(Context& context, PoolKind kind, Shape axes, bool keep) {
  GraphBuilder& builder = context.builder;
  ValueId value = context.Tensor(0);
  Shape shape = context.ShapeOf(0);
  CheckFloat("input", builder.type(value));
  std::ranges::sort(axes);
  if (shape.size() == 4 && axes == Shape{2, 3}) {
    value = AddGlobalPool(builder, kind, value);
    return keep ? value : AddReshape(builder, value, {shape[0], shape[1]});
  }
  // Each run of neighbouring axes is pooled in turn, the last first.
  while (!axes.empty()) {
    const int64_t end = axes.back() + 1;
    int64_t first = end;
    for (; !axes.empty() && axes.back() == first - 1; axes.pop_back()) --first;
    value = builder.AddNode(Pool{kind, {Product(shape, first, end), 1}},
                            {AsImage(context, value, first, end)});
    shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), keep ? end - first : 0,
                 1);
    value = AddReshape(builder, value, shape);
  }
  return value;
}

OpReader Reduction(PoolKind kind) {
  return {2, [kind](Attributes& attributes) -> Lowering {
            return [kind, given = attributes.Take<Shape>("axes"),
                    keep = attributes.Integer("keepdims", 1) != 0,
                    noop = attributes.Integer("noop_with_empty_axes", 0) != 0](Context& context) {
              const size_t rank = context.ShapeOf(0).size();
              const Shape axes = FromTheStart(
                  context.Has(1) ? context.Integers(1) : given.value_or(Shape{}), rank);
              return Reduce(context, kind, axes.empty() && !noop ? AxesFrom(0, rank) : axes, keep);
            };
          }};
}

OpReader GlobalPool(PoolKind kind) {
  return Plain(1, [kind](Context& context) {
    return Reduce(context, kind, AxesFrom(2, context.ShapeOf(0).size()), true);
  });
}

}  // namespace

OpTable LayerOps() {
  return {
      {"BatchNormalization", {5, ReadBatchNorm}},
      {"Dropout", {3, ReadDropout}},
      {"Gemm", {3, ReadGemm}},
      {"GlobalAveragePool", GlobalPool(PoolKind::kAverage)},
      {"GlobalMaxPool", GlobalPool(PoolKind::kMax)},
      {"MatMul", Plain(2, MatMul)},
      {"ReduceMax", Reduction(PoolKind::kMax)},
      {"ReduceMean", Reduction(PoolKind::kAverage)},
  };
}

}  // namespace convserve::onnx
