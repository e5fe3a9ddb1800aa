#include "tests/support/oracle.h"

#include <algorithm>
#include <cmath>

#include "tests/support/activations.h"
#include "tests/support/oracle_general.h"
#include "tests/support/oracle_layers.h"
#include "tests/support/windows.h"

namespace convserve::testing {
namespace {

double Float32Bound(double value) { return std::max(4e-6 * std::abs(value), 1e-6); }

// A convolution's sums before the bias, and the same sums of magnitudes.
struct Sums {
  Array values;
  std::vector<double> magnitudes;
};

Sums Convolve(const Convolution& convolution, PadMode mode, const Array& x, const Array& w) {
  const auto [rows, columns] = Paths(convolution.window, {x.type.height(), x.type.width()},
                                     {w.type.height(), w.type.width()}, mode);
  const int64_t filters = w.type.shape[0];
  const int64_t depth = w.type.channels();
  Sums sums{{{x.type.dtype,
              {x.type.batch(), filters, std::ssize(rows), std::ssize(columns)},
              convolution.format}}};
  const auto add_window = [&](int64_t n, int64_t k, const Taps& ys, const Taps& xs) {
    const int64_t first_channel = k / (filters / convolution.groups) * depth;
    double sum = 0;
    double magnitude = 0;
    for (int64_t i = 0; i < std::ssize(ys); ++i) {
      for (int64_t j = 0; j < std::ssize(xs); ++j) {
        if (ys[i] == kBorder || xs[j] == kBorder) continue;
        for (int64_t c = 0; c < depth; ++c) {
          const double product = x.at(n, first_channel + c, ys[i], xs[j]) * w.at(k, c, i, j);
          sum += product;
          magnitude += std::abs(product);
        }
      }
    }
    sums.values.values.push_back(sum);
    sums.magnitudes.push_back(magnitude);
  };
  for (int64_t n = 0; n < x.type.batch(); ++n) {
    for (int64_t k = 0; k < filters; ++k) {
      for (const Taps& ys : rows) {
        for (const Taps& xs : columns) add_window(n, k, ys, xs);
      }
    }
  }
  return sums;
}

int64_t ChannelAt(const TensorType& type, int64_t index) {
  return index / (type.height() * type.width()) % type.channels();
}

double BiasOf(const Call& call, int64_t channel) {
  return call.operands.size() == 3 ? call.operands[2].values[channel] : 0;
}

template <typename T>
T PerChannel(const std::vector<T>& values, int64_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

double Requantized(const Requantization& to, int64_t channel, double sum) {
  const float multiplier = to.x_scale * PerChannel(to.w_scale, channel) / to.y_scale;
  const double scaled = static_cast<float>(sum) * multiplier;
  const double below = std::floor(scaled);
  bool up = scaled - below > 0.5;
  if (scaled - below == 0.5) {
    switch (to.rounding) {
      case Rounding::kHalfEven: up = std::fmod(below, 2) != 0; break;
      case Rounding::kHalfUp: up = true; break;
      case Rounding::kHalfAway: up = scaled > 0; break;
    }
  }
  return RoundTo(to.y_dtype, below + (up ? 1 : 0) + to.y_zero_point);
}

// Calls `visit(n, c, y, x)` for each element of the unfolded matrix, in order.
template <typename Visitor>
void ForEachTap(const TensorType& image, const Path& rows, const Path& columns, Visitor visit) {
  for (int64_t plane = 0; plane < image.batch() * image.channels(); ++plane) {
    for (size_t i = 0; i < rows[0].size(); ++i) {
      for (size_t j = 0; j < columns[0].size(); ++j) {
        for (const Taps& ys : rows) {
          for (const Taps& xs : columns) {
            visit(plane / image.channels(), plane % image.channels(), ys[i], xs[j]);
          }
        }
      }
    }
  }
}

Expected Expect(const Activation& op, const Call& call) {
  const Array& x = call.operands[0];
  return Activated(op.function, {x, std::vector<double>(x.values.size())});
}

Expected Expect(const ActivationBackward& op, const Call& call) {
  Expected result{call.operands[0]};
  const DType dtype = result.array.type.dtype;
  for (size_t i = 0; i < result.array.values.size(); ++i) {
    const double at = call.operands[1].values[i];
    double& value = result.array.values[i];
    const double slope =
        op.from_output ? SlopeFromOutput(op.function, at) : Evaluate(op.function, at).slope;
    // As in PyTorch, a slope that is past float32 is infinite before it meets the gradient.
    const double narrowed = RoundTo(DType::kFloat32, slope);
    value *= std::isinf(narrowed) ? narrowed : slope;
    result.bounds.push_back(dtype == DType::kFloat32 ? Float32Bound(value)
                                                     : std::max(Ulp(dtype, value), 1e-6));
  }
  return result;
}

Expected Expect(const Clone& op, const Call& call) {
  const Array& x = call.operands[0];
  Expected result{Filled({op.dtype, x.type.shape, op.format}, x.values)};
  // A conversion keeps a NaN, but not its payload.
  if (op.dtype != x.type.dtype) result.bounds.resize(x.values.size());
  return result;
}

// A residual is one more term.
Expected Convolved(const Conv2d& op, const Call& call, const Array* residual) {
  const Array& w = call.operands[1];
  const Sums sums = Convolve(op.convolution, call.mode, call.operands[0], w);
  Expected result{{sums.values.type.With(w.type.dtype), sums.values.values}};
  const bool fused = op.activation.kind != ActivationKind::kIdentity;
  const double epsilon =
      static_cast<double>(w.type.row_elements() + (residual != nullptr ? 3 : 2)) * 0x1p-23;
  for (int64_t i = 0; i < std::ssize(sums.magnitudes); ++i) {
    const double bias = BiasOf(call, ChannelAt(result.array.type, i));
    const double addend = residual != nullptr ? residual->values[i] : 0;
    const double value = result.array.values[i] += bias + addend;
    result.bounds.push_back(epsilon * (sums.magnitudes[i] + std::abs(bias) + std::abs(addend)) +
                            (fused ? 0 : Ulp(w.type.dtype, value)));
  }
  return fused ? Activated(op.activation, result) : result;
}

Expected Expect(const Conv2d& op, const Call& call) { return Convolved(op, call, nullptr); }

Expected Expect(const ResidualConv2d& op, const Call& call) {
  Call plain = call;
  plain.operands.erase(plain.operands.begin() + 1);
  return Convolved(op.conv, plain, &call.operands[1]);
}

Expected Expect(const Fold& op, const Call& call) {
  const Array& matrix = call.operands[0];
  const auto [height, width] = op.output_size;
  const int64_t channels = matrix.type.shape[1] / (op.kernel.height * op.kernel.width);
  const TensorType type{matrix.type.dtype, {matrix.type.batch(), channels, height, width}};
  const auto [rows, columns] = Paths(op.window, op.output_size, op.kernel);
  std::vector<float> sums(type.elements());
  auto next = matrix.values.begin();
  ForEachTap(type, rows, columns, [&](int64_t n, int64_t c, int64_t y, int64_t x) {
    const auto term = static_cast<float>(*next++);
    if (y == kBorder || x == kBorder) return;
    sums[((n * type.channels() + c) * type.height() + y) * type.width() + x] += term;
  });
  return {Filled(type, {sums.begin(), sums.end()})};
}

Expected Expect(const Pad& op, const Call& call) {
  const Array& image = call.operands[0];
  Array result{image.type};
  result.type.shape[2] += op.sides.top + op.sides.bottom;
  result.type.shape[3] += op.sides.left + op.sides.right;
  const int64_t height = result.type.height();
  const int64_t width = result.type.width();
  for (int64_t i = 0; i < result.type.elements(); ++i) {
    const int64_t y = Source(op.mode, i / width % height - op.sides.top, image.type.height());
    const int64_t x = Source(op.mode, i % width - op.sides.left, image.type.width());
    result.values.push_back(
        y == kBorder || x == kBorder
            ? RoundTo(image.type.dtype, op.value)
            : image.at(i / result.type.row_elements(), ChannelAt(result.type, i), y, x));
  }
  return {result};
}

// With the zero points taken off first, a border of x_zero_point is a border of zeros.
Expected Expect(const QuantizedConv2d& op, const Call& call) {
  Array x = call.operands[0];
  Array w = call.operands[1];
  for (double& value : x.values) value -= op.x_zero_point;
  for (int64_t i = 0; i < std::ssize(w.values); ++i) {
    w.values[i] -= PerChannel(op.w_zero_point, i / w.type.row_elements());
  }
  Array result = Convolve(op.convolution, PadMode::kConstant, x, w).values;
  result.type.dtype = op.requantization ? op.requantization->y_dtype : DType::kInt32;
  for (int64_t i = 0; i < std::ssize(result.values); ++i) {
    const int64_t channel = ChannelAt(result.type, i);
    const double sum = result.values[i] + BiasOf(call, channel);
    result.values[i] = op.requantization ? Requantized(*op.requantization, channel, sum) : sum;
  }
  return {result};
}

Expected Expect(const Unfold& op, const Call& call) {
  const Array& image = call.operands[0];
  const auto [rows, columns] =
      Paths(op.window, {image.type.height(), image.type.width()}, op.kernel);
  Array result{{image.type.dtype,
                {image.type.batch(), image.type.channels() * op.kernel.height * op.kernel.width,
                 std::ssize(rows) * std::ssize(columns)}}};
  ForEachTap(image.type, rows, columns, [&](int64_t n, int64_t c, int64_t y, int64_t x) {
    result.values.push_back(y == kBorder || x == kBorder ? 0 : image.at(n, c, y, x));
  });
  return {result};
}

}  // namespace

Expected Oracle(const Call& call) {
  return std::visit([&](const auto& op) { return Expect(op, call); }, call.op);
}

Expected Activated(const ActivationFunction& function, Expected input) {
  const DType dtype = input.array.type.dtype;
  for (size_t i = 0; i < input.bounds.size(); ++i) {
    const double x = input.array.values[i];
    const double y = Evaluate(function, x).value;
    double spread = 0;
    for (const double offset : {-input.bounds[i], input.bounds[i]}) {
      if (offset == 0) continue;
      spread = std::fmax(spread, std::abs(Evaluate(function, x + offset).value - y));
    }
    input.array.values[i] = y;
    input.bounds[i] = spread + (dtype == DType::kFloat32 ? Float32Bound(y) : Ulp(dtype, y));
  }
  input.flushes_below = 1e-37;
  return input;
}

}  // namespace convserve::testing
