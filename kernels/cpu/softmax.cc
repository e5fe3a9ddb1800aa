#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/formulas.h"
#include "kernels/cpu/lines.h"
#include "kernels/cpu/steps.h"

namespace convserve::cpu {
namespace {

constexpr int64_t kLinesAtOnce = 64;

// `lines` that lie side by side, each of `size` elements that are `stride` apart.
void SoftmaxLines(const float* x, int64_t lines, int64_t size, int64_t stride, float* y) {
  const auto each = [&](const auto& visit) {
    for (int64_t k = 0; k < size; ++k) {
      for (int64_t line = 0; line < lines; ++line) visit(line, k * stride + line);
    }
  };
  std::array<float, kLinesAtOnce> greatest;
  std::array<double, kLinesAtOnce> sums;
  std::fill_n(greatest.begin(), lines, -INFINITY);
  std::fill_n(sums.begin(), lines, 0);
  each([&](int64_t line, int64_t i) { greatest[line] = std::max(greatest[line], x[i]); });
  each([&](int64_t line, int64_t i) { y[i] = x[i] - greatest[line]; });
  const int64_t run = lines == stride ? size * stride : lines;
  for (int64_t i = 0; i < size * stride; i += std::max(run, stride)) {
    Forward({ActivationKind::kExp}, y + i, run, y + i);
  }
  each([&](int64_t line, int64_t i) { sums[line] += y[i]; });
  each([&](int64_t line, int64_t i) { y[i] /= static_cast<float>(sums[line]); });
}

// `lines` that lie end to end. They go a few at a time, so that short ones fill the vectors.
void SoftmaxDense(const float* x, int64_t lines, int64_t size, float* y) {
  const int64_t each = DivideUp(1024, size) * size;
  for (int64_t first = 0; first < lines * size; first += each) {
    const int64_t last = std::min(first + each, lines * size);
    for (int64_t i = first; i < last; i += size) SubtractGreatest(x + i, size, y + i);
    Forward({ActivationKind::kExp}, y + first, last - first, y + first);
    for (int64_t i = first; i < last; i += size) DivideBySum(y + i, size);
  }
}

}  // namespace

Step Prepare(const Softmax& op, Operands operands, const TensorType& output, Threads threads) {
  const auto run = [=, split = AxisSplit(output, op.axis)](const StepArguments& arguments) {
    const int64_t groups = DivideUp(split.inner, kLinesAtOnce);
    const int64_t group_bytes = split.size * split.inner / groups * sizeof(float);
    threads.Split(
        split.Outer(arguments.rows) * groups, group_bytes, [&](int64_t begin, int64_t end, int) {
          if (split.inner == 1) {
            return SoftmaxDense(arguments.input_as<float>() + begin * split.size, end - begin,
                                split.size, arguments.output_as<float>() + begin * split.size);
          }
          for (int64_t task = begin; task < end; ++task) {
            const int64_t first = task % groups * kLinesAtOnce;
            const int64_t start = task / groups * split.size * split.inner + first;
            SoftmaxLines(arguments.input_as<float>() + start,
                         std::min(kLinesAtOnce, split.inner - first), split.size, split.inner,
                         arguments.output_as<float>() + start);
          }
        });
  };
  return InFloat32({run}, operands[0], output, threads);
}

}  // namespace convserve::cpu
