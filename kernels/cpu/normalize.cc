#include <utility>

#include "kernels/cpu/lines.h"
#include "kernels/cpu/steps.h"
#include "kernels/runtime/bound.h"

namespace convserve::cpu {

Step Prepare(const Normalize& op, Operands operands, const TensorType& output, Threads threads) {
  Step step{[=, split = AxisSplit(output, op.axis)](const StepArguments& arguments) {
    const auto* parameters = reinterpret_cast<const float*>(arguments.packed);
    threads.Split(CountLines(split, arguments.rows), 8.0 * split.size,
                  [&](int64_t begin, int64_t end, int) {
                    for (int64_t line = begin; line < end; ++line) {
                      const int64_t start = StartOf(line, split.size, split.inner);
                      const float* x = arguments.input_as<float>() + start;
                      float* y = arguments.output_as<float>() + start;
                      NormalizeLine(op, x, split.size, split.inner, parameters, y);
                    }
                  });
  }};
  if (operands.size() > 1) step.packing = Verbatim(operands.subspan(1));
  return InFloat32(std::move(step), operands[0], output, threads);
}

}  // namespace convserve::cpu
