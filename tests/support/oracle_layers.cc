#include "tests/support/oracle_layers.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "tests/support/windows.h"

namespace convserve::testing {
namespace {

constexpr double kEpsilon = 0x1p-23;

double Arithmetic(BinaryKind kind, double a, double b) {
  if (kind == BinaryKind::kAdd) return a + b;
  if (kind == BinaryKind::kSubtract) return a - b;
  if (kind == BinaryKind::kDivide) return a / b;
  return kind == BinaryKind::kMultiply || a < 0 ? a * b : a;
}

// Appends what `op` makes of the `pixels` of a window that has `taps` with its padding.
void AddWindow(const Pool& op, const std::vector<double>& pixels, size_t taps, Expected& result) {
  const double divisor = std::max<double>(op.count_padding ? taps : pixels.size(), 1);
  double greatest = -kInfinity;
  double mean = 0;
  double magnitude = 0;
  for (const double pixel : pixels) {
    if (std::isnan(pixel) || pixel > greatest) greatest = pixel;
    mean += pixel / divisor;
    magnitude += std::abs(pixel) / divisor;
  }
  const bool average = op.kind == PoolKind::kAverage;
  result.array.values.push_back(average ? mean : RoundTo(result.array.type.dtype, greatest));
  // The least of bounds lets either of 0 and -0 be the greatest.
  result.bounds.push_back(average ? static_cast<double>(pixels.size() + 1) * kEpsilon * magnitude +
                                        Ulp(result.array.type.dtype, mean)
                                  : 1e-300);
}

// The formulas of ONNX's Resize.
double Original(Coordinates mode, double x, double input, double output, double scale) {
  if (scale == 0) scale = output / input;
  const double exact_output = input * scale;
  if (mode == Coordinates::kAsymmetric) return x / scale;
  if (mode == Coordinates::kAlignCorners) return x == 0 ? 0 : x * (input - 1) / (output - 1);
  if (mode == Coordinates::kPytorchHalfPixel && output == 1) return 0;
  const double offset = input / 2 * (1 - output / exact_output);
  return (mode == Coordinates::kHalfPixelSymmetric ? offset : 0) + (x + 0.5) / scale - 0.5;
}

// The pixels that make an output row or column, and how much each counts.
using Shares = std::vector<std::pair<int64_t, double>>;

Shares SharesOf(const Resize& op, int64_t index, int64_t input, int64_t output, double scale) {
  double place = Original(op.coordinates, index, input, output, scale);
  // What is a whole or a half but for rounding is one.
  if (std::abs(std::remainder(place, 0.5)) < 1e-9) place = std::round(2 * place) / 2;
  const double below = std::floor(place);
  const double past = place - below;
  const auto pixel = [&](bool up) {
    return std::clamp<int64_t>(below + (up ? 1 : 0), 0, input - 1);
  };
  switch (op.interpolation) {
    case Interpolation::kFloor: return {{pixel(false), 1}};
    case Interpolation::kCeil: return {{pixel(past > 0), 1}};
    case Interpolation::kHalfDown: return {{pixel(past > 0.5), 1}};
    case Interpolation::kHalfUp: return {{pixel(past >= 0.5), 1}};
    case Interpolation::kLinear: break;
  }
  if (past == 0) return {{pixel(false), 1}};
  return {{pixel(false), 1 - past}, {pixel(true), past}};
}

}  // namespace

Expected Expect(const Affine& op, const Call& call) {
  Expected result{call.operands[0]};
  const TensorType& type = result.array.type;
  const bool fused = op.activation.kind != ActivationKind::kIdentity;
  for (int64_t i = 0; i < type.elements(); ++i) {
    const int64_t channel = i / Spacing(type.shape, 1) % type.channels();
    const double product = result.array.values[i] * call.operands[1].values[channel];
    const double shift = call.operands[2].values[channel];
    result.array.values[i] = product + shift;
    result.bounds.push_back(kEpsilon * (std::abs(product) + std::abs(shift)) +
                            (fused ? 0 : Ulp(type.dtype, product + shift)));
  }
  return fused ? Activated(op.activation, result) : result;
}

Expected Expect(const Binary& op, const Call& call) {
  const Array& a = call.operands[0];
  const Array& b = call.operands[1];
  const Shape shape = CommonShape(call.operands);
  Expected result{{{a.type.dtype, shape, op.format}}};
  for (int64_t i = 0; i < result.array.type.elements(); ++i) {
    const double exact = Arithmetic(op.kind, Repeated(a, shape, i), Repeated(b, shape, i));
    result.array.values.push_back(RoundTo(a.type.dtype, RoundTo(DType::kFloat32, exact)));
  }
  result.bounds.resize(result.array.values.size());
  return result;
}

Expected Expect(const Concat& op, const Call& call) {
  Array result{call.operands[0].type};
  Shape& shape = result.type.shape;
  shape[op.axis] = 0;
  for (const Array& operand : call.operands) shape[op.axis] += operand.type.shape[op.axis];
  for (int64_t outer = 0; std::ssize(result.values) < result.type.elements(); ++outer) {
    for (const Array& operand : call.operands) {
      const int64_t run = operand.type.shape[op.axis] * Spacing(shape, op.axis);
      const auto first = operand.values.begin() + outer * run;
      result.values.insert(result.values.end(), first, first + run);
    }
  }
  return {result};
}

Expected Expect(const Lookup& op, const Call& call) {
  const Array& picture = call.operands[0];
  const Array& table = call.operands[1];
  Array result{{table.type.dtype, picture.type.shape, Format::kChannelsLast}};
  result.type.shape[1] = op.channels;
  const int64_t pixels = Spacing(picture.type.shape, 1);
  auto level = picture.values.begin();
  for (int64_t i = 0; i < result.type.elements(); ++i) {
    const int64_t channel = i / pixels % op.channels;
    result.values.push_back(channel < picture.type.channels()
                                ? table.values[channel * 256 + static_cast<int64_t>(*level++)]
                                : 0);
  }
  return {result};
}

Expected Expect(const Pool& op, const Call& call) {
  const Array& image = call.operands[0];
  const auto [rows, columns] = Paths(op, {image.type.height(), image.type.width()});
  Expected result{{image.type}};
  if (op.kind == PoolKind::kAverage && !IsFloat(image.type.dtype))
    result.array.type.dtype = DType::kFloat32;
  result.array.type.shape[2] = std::ssize(rows);
  result.array.type.shape[3] = std::ssize(columns);
  const int64_t channels = image.type.channels();
  const auto add_window = [&](int64_t plane, const Taps& ys, const Taps& xs) {
    std::vector<double> pixels;
    for (const int64_t y : ys) {
      for (const int64_t x : xs) {
        if (y == kBorder || x == kBorder) continue;
        pixels.push_back(image.at(plane / channels, plane % channels, y, x));
      }
    }
    AddWindow(op, pixels, ys.size() * xs.size(), result);
  };
  for (int64_t plane = 0; plane < image.type.batch() * channels; ++plane) {
    for (const Taps& ys : rows) {
      for (const Taps& xs : columns) add_window(plane, ys, xs);
    }
  }
  return result;
}

Expected Expect(const Reshape& op, const Call& call) {
  const Array& input = call.operands[0];
  TensorType type{input.type.dtype, op.tail, op.format};
  if (!op.scalar)
    type.shape.insert(type.shape.begin(), input.type.elements() / Spacing(op.tail, -1));
  return {FromBytes(type, reinterpret_cast<const std::byte*>(ToBytes(input).data()))};
}

Expected Expect(const Resize& op, const Call& call) {
  const Array& image = call.operands[0];
  const TensorType& from = image.type;
  const auto [height, width] = op.size;
  Expected result{{{from.dtype, {from.batch(), from.channels(), height, width}, from.format}}};
  for (int64_t i = 0; i < result.array.type.elements(); ++i) {
    const int64_t plane = i / width / height;
    double value = -0.0;
    double largest = 0;
    for (const auto& [y, down] :
         SharesOf(op, i / width % height, from.height(), height, op.scale[0])) {
      for (const auto& [x, across] : SharesOf(op, i % width, from.width(), width, op.scale[1])) {
        const double pixel = image.at(plane / from.channels(), plane % from.channels(), y, x);
        value += down * across * pixel;
        largest = std::max(largest, std::abs(pixel));
      }
    }
    result.array.values.push_back(value);
    const bool linear = op.interpolation == Interpolation::kLinear;
    result.bounds.push_back(linear ? 4 * kEpsilon * largest + Ulp(from.dtype, value) : 0);
  }
  return result;
}

Expected Expect(const Softmax& op, const Call& call) {
  const Array& x = call.operands[0];
  Expected result{x, x.values, 1e-37};
  const int64_t spacing = Spacing(x.type.shape, op.axis);
  const int64_t span = spacing * x.type.shape[op.axis];
  for (int64_t line = 0; line < x.type.elements() / x.type.shape[op.axis]; ++line) {
    const int64_t first = line / spacing * span + line % spacing;
    double greatest = -kInfinity;
    double sum = 0;
    for (int64_t i = first; i < first + span; i += spacing)
      greatest = std::fmax(greatest, x.values[i]);
    for (int64_t i = first; i < first + span; i += spacing) sum += std::exp(x.values[i] - greatest);
    for (int64_t i = first; i < first + span; i += spacing) {
      const double value = result.array.values[i] = std::exp(x.values[i] - greatest) / sum;
      result.bounds[i] =
          (1e-5 + x.type.shape[op.axis] * kEpsilon / 2) * value + Ulp(x.type.dtype, value);
    }
  }
  return result;
}

}  // namespace convserve::testing
