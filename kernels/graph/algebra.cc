#include "kernels/graph/algebra.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "kernels/graph/lowering.h"
#include "kernels/ops/broadcast.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

using enum ElementwiseKind;

ValueId Empty(GraphBuilder& builder, const TensorType& type) {
  return builder.AddConstant(MakeConstant(type, ""));
}

bool IsEmpty(const TensorType& type) {
  CheckSize("the result", type);
  return type.elements() == 0;
}

Strided Whole(size_t rank) {
  Strided op{.starts = Shape(rank)};
  for (const int64_t axis : AllAxes(rank)) op.runs.push_back({axis});
  return op;
}

std::optional<BinaryKind> AsBinary(ElementwiseKind kind) {
  switch (kind) {
    case kAdd: return BinaryKind::kAdd;
    case kSubtract: return BinaryKind::kSubtract;
    case kMultiply: return BinaryKind::kMultiply;
    case kDivide: return BinaryKind::kDivide;
    default: return std::nullopt;
  }
}

// What a reduction of nothing gives.
ValueId Neutral(GraphBuilder& builder, ReduceKind kind, const TensorType& type) {
  const double infinity = std::numeric_limits<double>::infinity();
  double number = kind == ReduceKind::kProduct ? 1 : kind == ReduceKind::kMin ? infinity : 0;
  if (kind == ReduceKind::kMax && type.dtype != DType::kBool) number = -infinity;
  if (kind == ReduceKind::kLogSumExp) number = -infinity;
  if (kind == ReduceKind::kMean) number = std::numeric_limits<double>::quiet_NaN();
  return Cast(builder, AddFilled(builder, type.With(DType::kFloat32), number), type.dtype);
}

}  // namespace

Shape AllAxes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

ValueId AddNumbers(GraphBuilder& builder, const TensorType& type,
                   const std::vector<double>& numbers) {
  return builder.AddConstant(FromNumbers(type, numbers));
}

ValueId AddScalar(GraphBuilder& builder, ValueId like, double number) {
  return AddNumbers(builder, {builder.type(like).dtype}, {number});
}

ValueId AddFilled(GraphBuilder& builder, const TensorType& type, double number) {
  return Expanded(builder, AddNumbers(builder, {type.dtype}, {number}), type.shape);
}

ValueId AddIota(GraphBuilder& builder, int64_t count) {
  const ValueId ones = AddFilled(builder, {DType::kInt64, {count}}, 1);
  if (count == 0) return ones;
  return Applied(builder, kSubtract,
                 {builder.AddNode(Reduce{ReduceKind::kSum, 0, true}, {ones}), ones});
}

ValueId Reshaped(GraphBuilder& builder, ValueId x, const Shape& shape) {
  const TensorType type{builder.type(x).dtype, shape};
  if (type.shape == builder.type(x).shape) return x;
  if (IsEmpty(type) && IsEmpty(builder.type(x))) return Empty(builder, type);
  if (const auto node = builder.producer(x); node && std::holds_alternative<Reshape>(node->op)) {
    return Reshaped(builder, node->operands[0], shape);
  }
  return AddReshape(builder, x, shape);
}

ValueId WithRank(GraphBuilder& builder, ValueId x, size_t rank) {
  Shape shape = builder.type(x).shape;
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return Reshaped(builder, x, shape);
}

ValueId Transposed(GraphBuilder& builder, ValueId x, const Shape& order) {
  if (std::ranges::is_sorted(order)) return x;
  TensorType type{builder.type(x).dtype};
  Strided op{.starts = Shape(order.size())};
  for (const int64_t axis : order) {
    op.runs.push_back({axis});
    type.shape.push_back(builder.type(x).shape[axis]);
  }
  return IsEmpty(type) ? Empty(builder, type) : builder.AddNode(op, {x});
}

ValueId Sliced(GraphBuilder& builder, ValueId x, int64_t axis, int64_t start, int64_t size,
               int64_t step) {
  TensorType type = builder.type(x);
  Strided op = Whole(type.shape.size());
  op.starts[axis] = start;
  op.runs[axis] = {axis, type.shape[axis] = size, size > 1 ? step : 1};
  return IsEmpty(type) ? Empty(builder, type) : builder.AddNode(op, {x});
}

ValueId Expanded(GraphBuilder& builder, ValueId x, const Shape& shape) {
  const TensorType input = builder.type(x);
  CheckSize("the result", {input.dtype, shape});
  const TensorType type{input.dtype,
                        BroadcastShape(std::array{input, TensorType{input.dtype, shape}})};
  if (type == input) return x;
  if (IsEmpty(type)) return Empty(builder, type);
  Strided op = Whole(input.shape.size());
  op.runs.insert(op.runs.begin(), type.shape.size() - input.shape.size(), Strided::Run{});
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    Strided::Run& run = op.runs[axis];
    if (run.source == Strided::kNone || input.shape[run.source] != type.shape[axis]) {
      run = {Strided::kNone, type.shape[axis]};
    }
  }
  return builder.AddNode(op, {x});
}

ValueId Joined(GraphBuilder& builder, std::vector<ValueId> parts, int64_t axis) {
  const ValueId first = parts.at(0);
  std::erase_if(parts, [&](ValueId part) { return IsEmpty(builder.type(part)); });
  if (parts.size() < 2) return parts.empty() ? first : parts[0];
  return builder.AddNode(Concat{axis}, std::move(parts));
}

ValueId Gathered(GraphBuilder& builder, ValueId x, ValueId indices, int64_t axis) {
  TensorType type = builder.type(x);
  const Shape own = builder.type(indices).shape;
  const int64_t size = type.shape[axis];
  Shape line(type.shape.size(), 1);
  line[axis] = Product(own);
  type.shape.insert(type.shape.erase(type.shape.begin() + axis), own.begin(), own.end());
  if (IsEmpty(type)) return Empty(builder, type);
  // One known index is a slice. All of them in order, which is how as_strided is exported, move
  // nothing.
  if (builder.is_constant(indices) && !builder.is_constant(x)) {
    const auto known = ToIntegers(builder.value(indices).view());
    if (known.size() == 1)
      return Reshaped(builder, Sliced(builder, x, axis, Unwrapped(known[0], size), 1), type.shape);
    if (line[axis] == size && std::ranges::equal(known, AllAxes(size)))
      return Reshaped(builder, x, type.shape);
  }
  return Reshaped(builder, builder.AddNode(Take{axis}, {x, Reshaped(builder, indices, line)}),
                  type.shape);
}

ValueId Padded(GraphBuilder& builder, ValueId x, Shape before, Shape after, ValueId value,
               PadMode mode) {
  for (const int64_t axis : AllAxes(before.size())) {
    CheckSides("pads", {before[axis], 0, after[axis], 0}, -kMaxWindowValue);
    const int64_t first = before[axis] < 0 ? -std::exchange(before[axis], 0) : 0;
    const int64_t cut = first + (after[axis] < 0 ? -std::exchange(after[axis], 0) : 0);
    const int64_t size = builder.type(x).shape[axis];
    // A crop that is past the end of the axis goes on into the padding there.
    int64_t& padding = first > 0 ? after[axis] : before[axis];
    padding -= std::max<int64_t>(cut - size, 0);
    if (padding < 0)
      Refuse("it crops {} from axis {} of {}", cut, axis, ToString(builder.type(x).shape));
    if (cut > 0) x = Sliced(builder, x, axis, first, std::max<int64_t>(size - cut, 0));
  }
  const bool constant = mode == PadMode::kConstant;
  if (before.size() == 4 && IsForImages(builder.type(x).dtype) && builder.is_constant(value) &&
      !IsEmpty(builder.type(x))) {
    const Sides sides{std::exchange(before[2], 0), std::exchange(before[3], 0),
                      std::exchange(after[2], 0), std::exchange(after[3], 0)};
    const double number = constant ? ToNumbers(builder.value(value).view()).at(0) : 0;
    if (sides != Sides{}) x = builder.AddNode(Pad{sides, mode, number}, {x});
  }
  for (const int64_t axis : AllAxes(before.size())) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    Shape shape = builder.type(x).shape;
    const int64_t size = shape[axis];
    const auto border = [&](int64_t first, int64_t count) {
      shape[axis] = count;
      if (constant) return Expanded(builder, value, shape);
      if (size == 0) Refuse("axis {} is empty, so there is nothing to repeat", axis);
      std::vector<double> sources = ToNumbers(builder.value(AddIota(builder, count)).view());
      for (double& source : sources) source = PadSource<int64_t>(mode, first + source, size);
      return Gathered(builder, x, AddNumbers(builder, {DType::kInt64, {count}}, sources), axis);
    };
    x = Joined(builder, {border(-before[axis], before[axis]), x, border(size, after[axis])}, axis);
  }
  return x;
}

ValueId Cast(GraphBuilder& builder, ValueId x, DType dtype) {
  const DType from = builder.type(x).dtype;
  if (from == dtype) return x;
  if (IsFloat(dtype) && IsForImages(from)) return builder.AddNode(Clone{dtype}, {x});
  return builder.AddNode(Elementwise{kCast, dtype}, {x});
}

ValueId Widened(GraphBuilder& builder, ValueId x) {
  return IsFloat(builder.type(x).dtype) ? Cast(builder, x, DType::kFloat32) : x;
}

ValueId Applied(GraphBuilder& builder, ElementwiseKind kind, std::vector<ValueId> operands) {
  const DType dtype = builder.type(operands.back()).dtype;
  if (IsFloat(dtype) && builder.type(operands[0]).dtype == dtype) {
    if (const auto binary = AsBinary(kind))
      return builder.AddNode(Binary{*binary}, std::move(operands));
    if (kind == kAbs || kind == kSqrt) {
      return builder.AddNode(
          Activation{{kind == kAbs ? ActivationKind::kAbs : ActivationKind::kSqrt}},
          std::move(operands));
    }
  }
  const bool compares = kind == kEqual || kind == kLess || kind == kLessOrEqual;
  return builder.AddNode(Elementwise{kind, compares ? DType::kBool : dtype}, std::move(operands));
}

ValueId Reduced(GraphBuilder& builder, ReduceKind kind, ValueId x, Shape axes) {
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  const TensorType input = builder.type(x);
  TensorType type = input;
  for (const int64_t axis : axes) type.shape[axis] = 1;
  if (IsEmpty(input)) return Neutral(builder, kind, type);
  if (IsFloat(type.dtype) && type.shape.size() == 4 && axes == Shape{2, 3} &&
      (kind == ReduceKind::kMean || kind == ReduceKind::kMax)) {
    return AddGlobalPool(builder, kind == ReduceKind::kMax ? PoolKind::kMax : PoolKind::kAverage,
                         x);
  }
  // The axes are brought together, where the last of them is, and merged.
  Shape order = AllAxes(type.shape.size());
  const auto* first =
      std::stable_partition(order.begin(), order.begin() + axes.back(),
                            [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  const int64_t axis = first - order.begin();
  x = Transposed(builder, x, order);
  Shape merged = builder.type(x).shape;
  merged[axis] = Product(merged, axis, axis + axes.size());
  merged.erase(merged.begin() + axis + 1, merged.begin() + axis + axes.size());
  return Reshaped(builder, builder.AddNode(Reduce{kind, axis}, {Reshaped(builder, x, merged)}),
                  type.shape);
}

ValueId Multiplied(GraphBuilder& builder, ValueId a, ValueId b, bool transposed) {
  const Shape first = builder.type(a).shape;
  const Shape second = builder.type(b).shape;
  if (first.empty() || second.empty()) Refuse("a scalar is no matrix");
  transposed = transposed || second.size() == 1;
  if (first.back() != (transposed ? second.back() : second.end()[-2])) {
    Refuse("{} and {} cannot be multiplied", ToString(first), ToString(second));
  }
  const size_t rank = std::max({first.size(), second.size(), size_t{3}});
  std::vector operands = {WithRank(builder, a, rank), WithRank(builder, b, rank)};
  std::vector<TensorType> leading = builder.types(operands);
  for (TensorType& type : leading) type.shape.resize(rank - 2);
  const Shape batch = BroadcastShape(leading);
  for (size_t k = 0; k < operands.size(); ++k) {
    // Only a constant is left for the op to repeat, since any other has rows of its own in a batch.
    if (builder.is_constant(operands[k]) && leading[k].elements() == 1) continue;
    Shape shape = batch;
    shape.insert(shape.end(), 2, 1);
    operands[k] = Expanded(builder, operands[k], shape);
  }
  const ValueId product = builder.AddNode(MatMul{transposed}, operands);
  Shape shape = builder.type(product).shape;
  if (first.size() == 1) shape.erase(shape.end() - 2);
  if (second.size() == 1) shape.pop_back();
  if (std::max(first.size(), second.size()) < 3) shape.erase(shape.begin());
  return Reshaped(builder, product, shape);
}

}  // namespace convserve
