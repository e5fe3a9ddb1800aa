#include "tests/support/random_general.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace convserve::testing {
namespace {

using enum ElementwiseKind;

constexpr std::array kIntegerDTypes = {DType::kInt8, DType::kUInt8, DType::kInt32, DType::kInt64};

// Of 2 to 5 axes, one of which is now and then longer than a warp.
TensorType RandomTensor(DType dtype, int64_t samples, Random& random, bool any_format = true) {
  TensorType type{dtype, {samples}};
  for (int64_t axes = random.Int(1, 4); axes > 0; --axes) type.shape.push_back(random.Int(1, 4));
  if (random.OneIn(3)) type.shape[random.Int(1, std::ssize(type.shape) - 1)] = random.Int(8, 70);
  if (any_format && type.shape.size() == 4) type.format = random.Pick(kFormats);
  return type;
}

int64_t RandomAxis(const TensorType& type, Random& random) {
  return random.Int(1, std::ssize(type.shape) - 1);
}

// With some axes of 1, and perhaps in the other format.
TensorType Repeatable(TensorType type, DType dtype, Random& random) {
  for (size_t axis = 1; axis < type.shape.size(); ++axis) {
    if (random.OneIn(4)) type.shape[axis] = 1;
  }
  if (type.shape.size() == 4 && random.OneIn(4)) type.format = random.Pick(kFormats);
  return type.With(dtype);
}

Array Within(const TensorType& type, int64_t low, int64_t high, Random& random) {
  std::vector<double> values(type.elements());
  for (double& value : values) value = static_cast<double>(random.Int(low, high));
  return Filled(type, values);
}

// With ties, and among floats NaN and the infinities.
Array Searchable(const TensorType& type, Random& random) {
  Array array = random.OneIn(2) ? Within(type, -2, 2, random) : random.Numbers(type);
  for (double& value : array.values) {
    if (IsFloat(type.dtype) && random.OneIn(30))
      value = random.Pick(std::array{kNaN, kInfinity, -kInfinity});
  }
  return array;
}

DType RandomIndexDType(Random& random) { return random.OneIn(2) ? DType::kInt32 : DType::kInt64; }

// The dtypes of the operands, and then of the output.
std::vector<DType> DTypesFor(ElementwiseKind kind, Random& random) {
  const DType any = random.Pick(kModelDTypes);
  const DType real = random.Pick(kFloatDTypes);
  const DType integer = random.Pick(kIntegerDTypes);
  const DType level = random.Pick(kEightBitDTypes);
  const DType number = random.OneIn(2) ? real : integer;
  if (kind <= kCast) return {any, random.Pick(kModelDTypes)};
  if (kind == kBitCast) {
    return random.Pick(std::array{std::vector{DType::kFloat32, DType::kInt32},
                                  std::vector{DType::kInt32, DType::kFloat32},
                                  std::vector{level, DType::kInt8}});
  }
  if (kind < kSqrt) return {number, number};
  if (kind < kFirst) return {real, real};
  if (kind == kFirst) return {any, number, any};
  if (kind < kEqual) return {number, number, number};
  if (kind < kAnd) return {any, any, DType::kBool};
  if (kind < kSelect)
    return std::vector(3, kind < kShiftLeft && random.OneIn(3) ? DType::kBool : integer);
  if (kind == kSelect) return {DType::kBool, any, any, any};
  return kind == kQuantize ? std::vector{real, real, level, level}
                           : std::vector{level, real, level, real};
}

}  // namespace

Call Generate(const Elementwise& /*example*/, int64_t samples, Random& random) {
  const auto kind = static_cast<ElementwiseKind>(random.Int(0, static_cast<int>(kDequantize)));
  const std::vector<DType> dtypes = DTypesFor(kind, random);
  const TensorType output = RandomTensor(dtypes.back(), samples, random);
  const bool counts =
      !IsFloat(output.dtype) && (kind == kPower || kind == kShiftLeft || kind == kShiftRight);
  Call call{Elementwise{kind, output.dtype, output.format}};
  for (size_t k = 0; k + 1 < dtypes.size(); ++k) {
    const TensorType type = Repeatable(output, dtypes[k], random);
    if (counts) {
      call.operands.push_back(Within(type, k == 1 && kind != kPower ? 0 : -9, 9, random));
    } else {
      call.operands.push_back(kind >= kMin && kind < kAnd ? Searchable(type, random)
                                                          : random.Numbers(type));
    }
  }
  return call;
}

Call Generate(const MatMul& /*example*/, int64_t samples, Random& random) {
  const DType dtype = random.OneIn(4) ? RandomIndexDType(random) : random.Pick(kFloatDTypes);
  const MatMul op{random.OneIn(2)};
  const int64_t depth = random.Int(1, 40);
  TensorType a{dtype, {samples, random.Int(1, 20), depth}};
  TensorType b{dtype, {samples, depth, random.Int(1, 20)}};
  if (op.transposed) std::swap(b.shape[1], b.shape[2]);
  if (random.OneIn(2)) {
    const int64_t heads = random.Int(1, 3);
    for (TensorType* type : {&a, &b}) type->shape.insert(type->shape.begin() + 1, heads);
  }
  return {op, {random.Numbers(a), random.Numbers(b)}};
}

Call Generate(const Normalize& /*example*/, int64_t samples, Random& random) {
  const TensorType type = RandomTensor(random.Pick(kFloatDTypes), samples, random);
  const Normalize op{RandomAxis(type, random), random.OneIn(2) ? 1e-5F : 0.1F, !random.OneIn(4)};
  Call call{op, {random.Numbers(type)}};
  for (int64_t count = 2 * random.Int(0, 1); count > 0; --count) {
    call.operands.push_back(random.Numbers({DType::kFloat32, {type.shape[op.axis]}}));
  }
  return call;
}

Call Generate(const Reduce& /*example*/, int64_t samples, Random& random) {
  const auto kind =
      static_cast<ReduceKind>(random.Int(0, static_cast<int>(ReduceKind::kLastArgMin)));
  DType dtype = random.Pick(kModelDTypes);
  if (kind < ReduceKind::kMax)
    dtype = (kind == ReduceKind::kSum || kind == ReduceKind::kProduct) && random.OneIn(3)
                ? DType::kInt32
                : random.Pick(kFloatDTypes);
  const TensorType type = RandomTensor(dtype, samples, random);
  const bool running = kind != ReduceKind::kMean && kind < ReduceKind::kArgMax && random.OneIn(3);
  return {Reduce{kind, RandomAxis(type, random), running},
          {kind < ReduceKind::kMax ? random.Numbers(type) : Searchable(type, random)}};
}

Call Generate(const Scatter& /*example*/, int64_t samples, Random& random) {
  const ElementwiseKind merge = random.Pick(std::array{kFirst, kAdd, kMultiply, kMin, kMax});
  const TensorType type = RandomTensor(
      merge == kFirst ? random.Pick(kModelDTypes) : random.Pick(kDTypes), samples, random, false);
  const int64_t axis = RandomAxis(type, random);
  const int64_t size = type.shape[axis];
  TensorType updates = type;
  updates.shape[axis] = random.Int(1, 6);
  return {Scatter{axis, merge},
          {random.Numbers(type),
           Within(updates.With(RandomIndexDType(random)), -size - 1, size, random),
           random.Numbers(updates)}};
}

Call Generate(const Strided& /*example*/, int64_t samples, Random& random) {
  const TensorType type = RandomTensor(random.Pick(kModelDTypes), samples, random);
  Strided op{{{0}}, Shape(type.shape.size())};
  const auto anywhere = [&] { return op.runs.begin() + random.Int(1, std::ssize(op.runs)); };
  for (int64_t axis = 1; axis < std::ssize(type.shape); ++axis) {
    Strided::Run run{axis};
    if (const int64_t size = type.shape[axis]; random.OneIn(2)) {
      op.starts[axis] = random.OneIn(3) ? 0 : random.Int(0, size - 1);
      const int64_t step = std::min(size, random.OneIn(2) ? 1 : random.Int(1, 3));
      run.step = random.OneIn(4) ? -step : step;
      run.size =
          random.Int(1, (run.step < 0 ? op.starts[axis] : size - 1 - op.starts[axis]) / step + 1);
    }
    op.runs.insert(random.OneIn(2) ? op.runs.end() : anywhere(), run);
  }
  if (random.OneIn(4)) op.runs.insert(anywhere(), {Strided::kNone, random.Int(1, 3)});
  if (op.runs.size() == 4) op.format = random.Pick(kFormats);
  return {op, {random.Bits(type)}};
}

Call Generate(const Table& /*example*/, int64_t samples, Random& random) {
  const TensorType output = RandomTensor(random.Pick(kEightBitDTypes), samples, random);
  Call call{Table{output.format}};
  for (int64_t count = random.Int(1, 2); count > 0; --count) {
    call.operands.push_back(
        random.Numbers(Repeatable(output, random.Pick(kEightBitDTypes), random)));
  }
  call.operands.push_back(random.Numbers({output.dtype, Shape(call.operands.size(), 256)}));
  return call;
}

Call Generate(const Take& /*example*/, int64_t samples, Random& random) {
  TensorType type = RandomTensor(random.Pick(kModelDTypes), samples, random);
  const int64_t axis = RandomAxis(type, random);
  const Array data = random.Bits(Repeatable(type, type.dtype, random));
  const int64_t size = data.type.shape[axis];
  type.shape[axis] = random.Int(1, 6);
  return {Take{axis},
          {data, Within(Repeatable(type, RandomIndexDType(random), random), -size - 2, size + 1,
                        random)}};
}

Call Generate(const TopK& /*example*/, int64_t samples, Random& random) {
  const TensorType type = RandomTensor(random.Pick(kModelDTypes), samples, random, false);
  const int64_t axis = RandomAxis(type, random);
  return {TopK{axis, random.Int(1, type.shape[axis]), random.OneIn(2)}, {Searchable(type, random)}};
}

}  // namespace convserve::testing
