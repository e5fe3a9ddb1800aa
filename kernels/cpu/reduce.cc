// The general ops that work along a line.

#include <algorithm>
#include <numeric>

#include "kernels/cpu/steps.h"
#include "kernels/runtime/bound.h"

namespace convserve::cpu {
namespace {

template <typename Job>
Step LineStep(const Job& unbound, const AxisSplit& output, Threads threads) {
  return {[=](const StepArguments& arguments) {
    const Job job = Bound(unbound, arguments);
    threads.Split(CountLines(output, arguments.rows), 16.0 * job.lines.size,
                  [&](int64_t begin, int64_t end, int) {
                    for (int64_t line = begin; line < end; ++line) job(line);
                  });
  }};
}

}  // namespace

Step Prepare(const Reduce& op, Operands operands, const TensorType& output, Threads threads) {
  return LineStep(op.Job(operands[0]), AxisSplit(output, op.axis), threads);
}

Step Prepare(const Scatter& op, Operands operands, const TensorType& output, Threads threads) {
  return LineStep(op.Job(operands), AxisSplit(output, op.axis), threads);
}

Step Prepare(const TopK& op, Operands operands, const TensorType& output, Threads threads) {
  const TopKJob unbound = op.Job(operands[0]);
  const int64_t size = unbound.lines.size;
  const auto run = [=, split = AxisSplit(output, op.axis)](const StepArguments& arguments) {
    const TopKJob job = Bound(unbound, arguments);
    const int64_t inner = split.inner;
    threads.Split(CountLines(split, arguments.rows), 64.0 * size,
                  [&](int64_t begin, int64_t end, int thread) {
                    int64_t* order = reinterpret_cast<int64_t*>(arguments.scratch) + thread * size;
                    for (int64_t line = begin; line < end; ++line) {
                      const int64_t start = StartOf(line, size, inner);
                      std::iota(order, order + size, 0);
                      std::partial_sort(order, order + op.count, order + size,
                                        [&](int64_t a, int64_t b) {
                                          return job.Precedes(start + a * inner, start + b * inner);
                                        });
                      int64_t* to = job.output + StartOf(line, op.count, inner);
                      for (int64_t i = 0; i < op.count; ++i) to[i * inner] = order[i];
                    }
                  });
  };
  return {.run = run, .scratch_bytes = threads.limit * size * int64_t{sizeof(int64_t)}};
}

}  // namespace convserve::cpu
