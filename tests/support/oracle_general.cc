#include "tests/support/oracle_general.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

namespace convserve::testing {
namespace {

using enum ElementwiseKind;

constexpr double kEpsilon = 0x1p-23;
constexpr double kLeastBound = 1e-300;  // lets 0 match -0

// What an integer dtype keeps of a whole number.
double Wrapped(DType dtype, __int128 whole) {
  if (dtype == DType::kBool) return whole != 0 ? 1 : 0;
  return Decode(dtype, static_cast<uint64_t>(whole) & (UINT64_MAX >> (64 - 8 * SizeOf(dtype))));
}

long double OfReals(ElementwiseKind kind, long double a, long double b, long double c) {
  static const std::map<ElementwiseKind, long double (*)(long double)> kFunctions = {
      {kAbs, fabsl},  {kFloor, floorl}, {kCeil, ceill},   {kSqrt, sqrtl},  {kLog, logl},
      {kErf, erfl},   {kLog1p, log1pl}, {kExpm1, expm1l}, {kSin, sinl},    {kCos, cosl},
      {kTan, tanl},   {kAsin, asinl},   {kAcos, acosl},   {kAtan, atanl},  {kSinh, sinhl},
      {kCosh, coshl}, {kAsinh, asinhl}, {kAcosh, acoshl}, {kAtanh, atanhl}};
  if (kFunctions.contains(kind)) return kFunctions.at(kind)(a);
  switch (kind) {
    case kSign: return a == 0 || std::isnan(a) ? a : std::copysign(1, a);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kRemainder: return a - b * std::trunc(a / b);
    case kModulo: return a - b * std::floor(a / b);
    case kPower: return std::pow(a, b);
    case kMin: return std::isunordered(a, b) ? kNaN : std::min(a, b);
    case kMax: return std::isunordered(a, b) ? kNaN : std::max(a, b);
    case kEqual: return a == b ? 1 : 0;
    case kLess: return a < b ? 1 : 0;
    case kLessOrEqual: return a <= b ? 1 : 0;
    case kSelect: return a != 0 ? b : c;
    case kQuantize: return std::rint(RoundTo(DType::kFloat32, a / b)) + c;
    case kDequantize: return RoundTo(DType::kFloat32, (a - c) * b);
    default: return a;
  }
}

// Each result is a whole number of no more than 64 bits, which a long double holds.
long double OfIntegers(ElementwiseKind kind, int64_t a, int64_t b, int64_t c) {
  if (b == 0 && kind >= kDivide && kind <= kModulo) return 0;
  switch (kind) {
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return std::ldexp(static_cast<long double>(a), b);
    case kShiftRight: return std::floor(std::ldexp(static_cast<long double>(a), -b));
    case kPower: return a == 0 && b < 0 ? 0 : std::trunc(OfReals(kind, a, b, c));
    default: return std::trunc(OfReals(kind, a, b, c));
  }
}

// The lines of an array along `axis`, in the order of their first elements.
std::vector<std::vector<double>> LinesAlong(const Array& array, int64_t axis) {
  const int64_t size = array.type.shape[axis];
  const int64_t spacing = Spacing(array.type.shape, axis);
  std::vector<std::vector<double>> lines(array.values.size() / size);
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    lines[i / spacing / size * spacing + i % spacing].push_back(array.values[i]);
  }
  return lines;
}

// The reverse. The axis of `type` takes the length of the lines.
Array FromLines(TensorType type, int64_t axis, const std::vector<std::vector<double>>& lines) {
  const int64_t size = type.shape[axis] = std::ssize(lines[0]);
  const int64_t spacing = Spacing(type.shape, axis);
  Array array{type};
  for (int64_t i = 0; i < type.elements(); ++i) {
    array.values.push_back(lines[i / spacing / size * spacing + i % spacing][i / spacing % size]);
  }
  return array;
}

// The places of a line in order, the largest or else the smallest first.
std::vector<double> Ranked(const std::vector<double>& line, bool largest, bool nan_first) {
  std::vector<double> places(line.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, [&](size_t place) {
    const double x = line[place];
    return std::pair{std::isnan(x) != nan_first, std::isnan(x) ? 0 : largest ? -x : x};
  });
  return places;
}

double Merged(ElementwiseKind kind, DType dtype, double a, double b) {
  if (IsFloat(dtype)) return OfReals(kind, a, b, 0);
  return Wrapped(dtype, OfIntegers(kind, a, b, 0));
}

}  // namespace

Expected Expect(const Elementwise& op, const Call& call) {
  const Shape shape = CommonShape(call.operands);
  if (op.kind == kBitCast) {
    Array result{{op.dtype, shape, op.format}};
    for (const double x : call.operands[0].values) {
      const uint64_t bits = Encode(call.operands[0].type.dtype, x);
      result.values.push_back(Decode(op.dtype, bits & (SizeOf(op.dtype) == 1 ? 0xff : UINT32_MAX)));
    }
    return {result};
  }
  const bool real =
      IsFloat(call.operands[0].type.dtype) || IsFloat(op.dtype) || op.kind == kConvert;
  Expected result{{{op.dtype, shape, op.format}}};
  for (int64_t i = 0; i < result.array.type.elements(); ++i) {
    std::array<double, 3> x{};
    for (size_t k = 0; k < call.operands.size(); ++k) x[k] = Repeated(call.operands[k], shape, i);
    if (op.kind == kCast && !IsFloat(op.dtype) && op.dtype != DType::kBool) x[0] = std::trunc(x[0]);
    const double value = real ? RoundTo(op.dtype, OfReals(op.kind, x[0], x[1], x[2]))
                              : Wrapped(op.dtype, OfIntegers(op.kind, x[0], x[1], x[2]));
    result.array.values.push_back(value);
    // A library's float64 function may be off by enough to turn one rounding.
    const bool library = (op.kind > kSqrt && op.kind < kFirst) || op.kind == kPower;
    result.bounds.push_back(library && real ? Ulp(op.dtype, value) : kLeastBound);
  }
  return result;
}

Expected Expect(const MatMul& op, const Call& call) {
  const Array& a = call.operands[0];
  const Array& b = call.operands[1];
  const int64_t rows = a.type.shape.end()[-2];
  const int64_t depth = a.type.shape.back();
  const int64_t columns = b.type.shape.end()[op.transposed ? -2 : -1];
  Expected result{{a.type}};
  TensorType& type = result.array.type;
  std::ranges::transform(a.type.shape, b.type.shape, type.shape.begin(), std::ranges::max);
  type.shape.end()[-2] = rows;
  type.shape.back() = columns;
  for (int64_t i = 0; i < type.elements(); ++i) {
    double sum = 0;
    double magnitude = 0;
    __int128 whole = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t within = op.transposed ? i % columns * depth + k : k * columns + i % columns;
      const double x = a.values[(i / columns * depth + k) % a.values.size()];
      const double y = b.values[(i / columns / rows * depth * columns + within) % b.values.size()];
      sum += x * y;
      magnitude += std::abs(x * y);
      if (!IsFloat(type.dtype)) whole += static_cast<__int128>(x) * static_cast<__int128>(y);
    }
    result.array.values.push_back(IsFloat(type.dtype) ? sum : Wrapped(type.dtype, whole));
    if (IsFloat(type.dtype))
      result.bounds.push_back(depth * kEpsilon * magnitude + Ulp(type.dtype, sum));
  }
  return result;
}

Expected Expect(const Normalize& op, const Call& call) {
  const TensorType& type = call.operands[0].type;
  auto lines = LinesAlong(call.operands[0], op.axis);
  auto bounds = lines;
  for (size_t k = 0; k < lines.size(); ++k) {
    std::vector<double>& line = lines[k];
    const auto size = static_cast<double>(line.size());
    const double mean = op.centred ? std::accumulate(line.begin(), line.end(), 0.0) / size : 0;
    double variance = 0;
    double largest = 0;
    for (const double x : line) {
      variance += (x - mean) * (x - mean) / size;
      largest = std::max(largest, std::abs(x));
    }
    for (size_t i = 0; i < line.size(); ++i) {
      const bool scaled = call.operands.size() > 1;
      const double gain =
          (scaled ? call.operands[1].values[i] : 1) / std::sqrt(variance + op.epsilon);
      const double shift = scaled ? call.operands[2].values[i] : 0;
      line[i] = (line[i] - mean) * gain + shift;
      bounds[k][i] =
          8 * kEpsilon * (largest * std::abs(gain) + std::abs(shift)) + Ulp(type.dtype, line[i]);
    }
  }
  return {FromLines(type, op.axis, lines), FromLines(type, op.axis, bounds).values};
}

Expected Expect(const Reduce& op, const Call& call) {
  using Kind = ReduceKind;
  const TensorType& type = call.operands[0].type;
  auto lines = LinesAlong(call.operands[0], op.axis);
  if (op.kind >= Kind::kArgMax) {
    const bool last = op.kind >= Kind::kLastArgMax;
    for (std::vector<double>& line : lines) {
      if (last) std::ranges::reverse(line);
      const double place =
          Ranked(line, op.kind == Kind::kArgMax || op.kind == Kind::kLastArgMax, true)[0];
      line = {last ? static_cast<double>(line.size()) - 1 - place : place};
    }
    return {FromLines(type.With(DType::kInt64), op.axis, lines)};
  }
  const ElementwiseKind step =
      std::array{kAdd, kAdd, kMultiply, kAdd, kMax, kMin}[static_cast<int>(op.kind)];
  auto bounds = lines;
  for (size_t k = 0; k < lines.size(); ++k) {
    std::vector<double>& line = lines[k];
    const double divisor = op.kind == Kind::kMean ? static_cast<double>(line.size()) : 1;
    const bool logs = op.kind == Kind::kLogSumExp;
    for (double& x : line) x = logs ? std::exp(x) : x;
    double magnitude = 0;
    for (size_t i = 0; i < line.size(); ++i) {
      magnitude += std::abs(line[i]) / divisor;
      line[i] =
          i == 0 ? line[i] / divisor : Merged(step, type.dtype, line[i - 1], line[i] / divisor);
      const double error = static_cast<double>(i + 1) * kEpsilon * (step == kAdd ? magnitude : 0);
      bounds[k][i] =
          IsFloat(type.dtype) && step < kMin ? error + Ulp(type.dtype, line[i]) : kLeastBound;
    }
    for (size_t i = 0; logs && i < line.size(); ++i) {
      line[i] = std::log(line[i]);
      bounds[k][i] = Ulp(type.dtype, line[i]) + 1e-14;
    }
    if (op.running) continue;
    line = {line.back()};
    bounds[k] = {bounds[k].back()};
  }
  return {FromLines(type, op.axis, lines), FromLines(type, op.axis, bounds).values};
}

Expected Expect(const Scatter& op, const Call& call) {
  const TensorType& type = call.operands[0].type;
  auto lines = LinesAlong(call.operands[0], op.axis);
  const auto indices = LinesAlong(call.operands[1], op.axis);
  const auto updates = LinesAlong(call.operands[2], op.axis);
  const int64_t size = type.shape[op.axis];
  for (size_t k = 0; k < lines.size(); ++k) {
    for (size_t i = 0; i < indices[k].size(); ++i) {
      const auto index = static_cast<int64_t>(indices[k][i]);
      if (index < -size || index >= size) continue;
      double& value = lines[k][(index + size) % size];
      value = RoundTo(type.dtype, Merged(op.merge, type.dtype, updates[k][i], value));
    }
  }
  return {FromLines(type, op.axis, lines), std::vector(type.elements(), kLeastBound)};
}

Expected Expect(const Strided& op, const Call& call) {
  const Array& input = call.operands[0];
  Array result{{input.type.dtype, {}, op.format}};
  Shape& shape = result.type.shape;
  for (const Strided::Run& run : op.runs) {
    shape.push_back(run.size == Strided::kWhole ? input.type.shape[run.source] : run.size);
  }
  for (int64_t i = 0; i < result.type.elements(); ++i) {
    Shape at = op.starts;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const Strided::Run& run = op.runs[axis];
      if (run.source != Strided::kNone)
        at[run.source] += i / Spacing(shape, axis) % shape[axis] * run.step;
    }
    int64_t place = 0;
    for (size_t axis = 0; axis < at.size(); ++axis)
      place = place * input.type.shape[axis] + at[axis];
    result.values.push_back(input.values.at(place));
  }
  return {result};
}

Expected Expect(const Table& op, const Call& call) {
  const auto keys = std::span(call.operands).first(call.operands.size() - 1);
  const Array& table = call.operands.back();
  Array result{{table.type.dtype, CommonShape(keys), op.format}};
  for (int64_t i = 0; i < result.type.elements(); ++i) {
    int64_t place = 0;
    for (const Array& key : keys) {
      place = place * 256 + static_cast<int64_t>(Repeated(key, result.type.shape, i) + 256) % 256;
    }
    result.values.push_back(table.values[place]);
  }
  return {result};
}

Expected Expect(const Take& op, const Call& call) {
  const Array& data = call.operands[0];
  const int64_t size = data.type.shape[op.axis];
  std::array others = {data, call.operands[1]};
  others[0].type.shape[op.axis] = 1;
  Array result{{data.type.dtype, CommonShape(others)}};
  const Shape& shape = result.type.shape;
  Shape whole = shape;
  whole[op.axis] = size;
  const int64_t spacing = Spacing(shape, op.axis);
  for (int64_t i = 0; i < result.type.elements(); ++i) {
    const auto index = static_cast<int64_t>(Repeated(others[1], shape, i));
    const int64_t place = (std::clamp(index, -size, size - 1) + size) % size;
    result.values.push_back(Repeated(
        data, whole, (i / spacing / shape[op.axis] * size + place) * spacing + i % spacing));
  }
  return {result};
}

Expected Expect(const TopK& op, const Call& call) {
  auto lines = LinesAlong(call.operands[0], op.axis);
  for (std::vector<double>& line : lines) {
    line = Ranked(line, op.largest, op.largest);
    line.resize(op.count);
  }
  return {FromLines(call.operands[0].type.With(DType::kInt64), op.axis, lines)};
}

}  // namespace convserve::testing
