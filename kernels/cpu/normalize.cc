#include <cmath>
#include <type_traits>
#include <utility>

#include "kernels/cpu/steps.h"
#include "kernels/runtime/bound.h"

namespace convserve::cpu {
namespace {

// `stride` is a number, or a type that says 1. `parameters` may be null.
template <typename Stride>
void NormalizeLine(const Normalize& op, const float* x, int64_t size, Stride stride,
                   const float* parameters, float* y) {
  double mean = 0;
  if (op.centred) {
#pragma omp simd reduction(+ : mean)
    for (int64_t i = 0; i < size; ++i) mean += x[i * stride];
    mean /= size;
  }
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < size; ++i) squares += (x[i * stride] - mean) * (x[i * stride] - mean);
  const double factor = 1 / std::sqrt(squares / size + op.epsilon);
  for (int64_t i = 0; i < size; ++i) {
    const double unit = (x[i * stride] - mean) * factor;
    y[i * stride] = parameters == nullptr ? unit : unit * parameters[i] + parameters[size + i];
  }
}

}  // namespace

Step Prepare(const Normalize& op, Operands operands, const TensorType& output, Threads threads) {
  Step step{[=, split = AxisSplit(output, op.axis)](const StepArguments& arguments) {
    const auto* parameters = reinterpret_cast<const float*>(arguments.packed);
    threads.Split(
        CountLines(split, arguments.rows), 8.0 * split.size, [&](int64_t begin, int64_t end, int) {
          for (int64_t line = begin; line < end; ++line) {
            const int64_t start = StartOf(line, split.size, split.inner);
            const float* x = arguments.input_as<float>() + start;
            float* y = arguments.output_as<float>() + start;
            if (split.inner == 1) {
              NormalizeLine(op, x, split.size, std::integral_constant<int64_t, 1>(), parameters, y);
            } else {
              NormalizeLine(op, x, split.size, split.inner, parameters, y);
            }
          }
        });
  }};
  if (operands.size() > 1) step.packing = Verbatim(operands.subspan(1));
  return InFloat32(std::move(step), operands[0], output, threads);
}

}  // namespace convserve::cpu
