// The general ops that compute each element of their output apart.

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/steps.h"
#include "kernels/cpu/walk.h"
#include "kernels/ops/broadcast.h"
#include "kernels/runtime/bound.h"

namespace convserve::cpu {
namespace {

// About what the general ops spend on an element, as bytes written.
constexpr double kElementCost = 16;

// Calls `job(index, offsets)` for each of the first `count` elements of an output.
template <typename Job>
void Walk(const Loops& loops, int64_t count, Threads threads, const Job& job) {
  threads.Split(count, kElementCost, [&](int64_t begin, int64_t end, int) {
    ForEachPart(begin, end - begin, loops.sizes[0],
                [&](int64_t line, int64_t first, int64_t done, int64_t part) {
                  const Job local =
                      job;  // Its stores cannot change this copy, which lets the loop be tight.
                  const auto [a, b, c] = loops.strides[0];
                  const int64_t start = begin + done - first;
                  Offsets at;
                  FindLine(loops, line, at);
                  for (int64_t i = first; i < first + part; ++i) {
                    local(start + i, {at[0] + i * a, at[1] + i * b, at[2] + i * c});
                  }
                });
  });
}

template <typename T>
Step CopyStep(const Loops& loops, int64_t first, int64_t row, Threads threads) {
  return {[=](const StepArguments& arguments) {
    Walk(loops, arguments.rows * row, threads,
         CopyJob<T>{arguments.input_as<T>() + first, arguments.output_as<T>()});
  }};
}

}  // namespace

Step Prepare(const Elementwise& op, Operands operands, const TensorType& output, Threads threads) {
  return {[=, loops = BroadcastLoops(operands, output),
           unbound = op.Job(operands)](const StepArguments& arguments) {
    Walk(loops, arguments.rows * output.row_elements(), threads, Bound(unbound, arguments));
  }};
}

Step Prepare(const Strided& op, Operands operands, const TensorType& output, Threads threads) {
  const Loops loops = op.Walk(operands[0], output);
  const int64_t first = op.First(operands[0]);
  const int64_t row = output.row_elements();
  if (SizeOf(output.dtype) == 8) return CopyStep<uint64_t>(loops, first, row, threads);
  return VisitBits(output.dtype, [&]<typename T>(std::type_identity<T>) {
    return CopyStep<T>(loops, first, row, threads);
  });
}

Step Prepare(const Table& /*op*/, Operands operands, const TensorType& output, Threads threads) {
  const Loops loops = BroadcastLoops(operands.first(operands.size() - 1), output);
  const auto run = [=](const StepArguments& arguments) {
    Walk(loops, arguments.rows * output.row_elements(), threads, Bound(TableJob{}, arguments));
  };
  return {.run = run, .packing = Verbatim(operands.last(1))};
}

Step Prepare(const Take& op, Operands operands, const TensorType& output, Threads threads) {
  return {[=, loops = op.Walk(operands, output),
           unbound = op.Job(operands)](const StepArguments& arguments) {
    Walk(loops, arguments.rows * output.row_elements(), threads, Bound(unbound, arguments));
  }};
}

}  // namespace convserve::cpu
