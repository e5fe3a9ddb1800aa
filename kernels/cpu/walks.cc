// The general ops that compute each element of their output apart.

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/lines.h"
#include "kernels/cpu/steps.h"
#include "kernels/cpu/walk.h"
#include "kernels/ops/broadcast.h"
#include "kernels/runtime/bound.h"

namespace convserve::cpu {
namespace {

// About what the general ops spend on an element, as bytes written.
constexpr double kElementCost = 16;

// Calls `job(index, offsets)` for each of the first `count` elements of an output. A job may
// have a quicker way with a whole line, for the strides that IsDense accepts.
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
                  if constexpr (requires { local.Dense(0, at, 0); }) {
                    if (local.IsDense(a, b, c)) {
                      return local.Dense(start + first,
                                         {at[0] + first * a, at[1] + first * b, at[2] + first * c},
                                         part);
                    }
                  }
                  for (int64_t i = first; i < first + part; ++i) {
                    local(start + i, {at[0] + i * a, at[1] + i * b, at[2] + i * c});
                  }
                });
  });
}

template <typename T>
struct DenseCopyJob : CopyJob<T> {
  static bool IsDense(int64_t a, int64_t /*b*/, int64_t /*c*/) { return a == 1; }
  void Dense(int64_t index, const Offsets& at, int64_t count) const {
    std::copy_n(this->from + at[0], count, this->to + index);
  }
};

struct DenseTableJob : TableJob {
  bool IsDense(int64_t a, int64_t b, int64_t /*c*/) const {
    return second != nullptr && a == 1 && b == 1;
  }
  void Dense(int64_t index, const Offsets& at, int64_t count) const {
    LookUpPairs(table, first + at[0], second + at[1], count, to + index);
  }
};

// A model's input is quantized with one scale and zero point.
struct DenseElementwiseJob : ElementwiseJob {
  bool IsDense(int64_t a, int64_t b, int64_t c) const {
    return kind == ElementwiseKind::kQuantize && count == 3 &&
           operands[0].dtype == DType::kFloat32 &&
           (output.dtype == DType::kInt8 || output.dtype == DType::kUInt8) && a == 1 && b == 0 &&
           c == 0;
  }
  void Dense(int64_t index, const Offsets& at, int64_t elements) const {
    alignas(64) Block block;
    for (int64_t done = 0; done < elements; done += kBlock) {
      const int64_t some = std::min(kBlock, elements - done);
      QuantizeLine(operands[0].As<float>() + at[0] + done, some, operands[1].At<float>(at[1]),
                   operands[2].At<float>(at[2]), block.data());
      Narrow(block.data(), some, output.dtype, output.As<std::byte>() + index + done);
    }
  }
};

template <typename T>
Step CopyStep(const Loops& loops, int64_t first, int64_t row, Threads threads) {
  return {[=](const StepArguments& arguments) {
    Walk(loops, arguments.rows * row, threads,
         DenseCopyJob<T>{{arguments.input_as<T>() + first, arguments.output_as<T>()}});
  }};
}

}  // namespace

Step Prepare(const Elementwise& op, Operands operands, const TensorType& output, Threads threads) {
  return {[=, loops = BroadcastLoops(operands, output),
           unbound = op.Job(operands)](const StepArguments& arguments) {
    Walk(loops, arguments.rows * output.row_elements(), threads,
         DenseElementwiseJob{Bound(unbound, arguments)});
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
    Walk(loops, arguments.rows * output.row_elements(), threads,
         DenseTableJob{Bound(TableJob{}, arguments)});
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
