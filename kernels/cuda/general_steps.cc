#include <memory>

#include "kernels/cuda/cublas.h"
#include "kernels/cuda/steps.h"
#include "kernels/ops/broadcast.h"
#include "kernels/runtime/bound.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {

Step Prepare(const Elementwise& op, Operands operands, const TensorType& output, Context context) {
  return {[=, loops = BroadcastLoops(operands, output),
           job = op.Job(operands)](const StepArguments& arguments) {
    LaunchWalk(context.queue, loops, arguments.rows * output.row_elements(), Bound(job, arguments));
  }};
}

Step Prepare(const MatMul& op, Operands operands, const TensorType& output, Context context) {
  const Products row = op.ShapeOf(operands, 1);
  const auto ours = std::make_shared<bool>(!IsFloat(output.dtype));
  return {[=](const StepArguments& arguments) {
    Products shape = row;
    shape.count *= arguments.rows;
    if (!*ours) {
      if (context.cublas.Multiply(shape, output.dtype, op.tf32, arguments, context.queue.stream))
        return;
      *ours = true;
      context.fallbacks.Report(
          Fallback::kMatMul,
          fmt::format("cuBLASLt has no way to {}, so a slow kernel computes it", ToString(output)));
    }
    LaunchJobs(context.queue, arguments.rows * output.row_elements(),
               ProductsOf(shape, output.dtype, arguments));
  }};
}

Step Prepare(const Normalize& op, Operands operands, const TensorType& output, Context context) {
  Step step{[=, split = AxisSplit(output, op.axis)](const StepArguments& arguments) {
    LaunchNormalize(context.queue, LinesOf(split, arguments.rows), op.epsilon, op.centred,
                    output.dtype, arguments.inputs[0], As<float>(arguments.packed),
                    arguments.output);
  }};
  if (operands.size() > 1) step.packing = Verbatim(operands.subspan(1));
  return step;
}

Step Prepare(const Reduce& op, Operands operands, const TensorType& output, Context context) {
  using enum ReduceKind;
  const bool in_teams = IsFloat(operands[0].dtype) && !op.running &&
                        (op.kind == kSum || op.kind == kMean || op.kind == kMax);
  return {[=, split = AxisSplit(output, op.axis),
           job = op.Job(operands[0])](const StepArguments& arguments) {
    if (!in_teams)
      return LaunchJobs(context.queue, CountLines(split, arguments.rows), Bound(job, arguments));
    LaunchReduction(context.queue, op.kind,
                    {split.Outer(arguments.rows), job.lines.size, split.inner}, output.dtype,
                    arguments.inputs[0], arguments.output);
  }};
}

Step Prepare(const Scatter& op, Operands operands, const TensorType& output, Context context) {
  return {[=, split = AxisSplit(output, op.axis),
           job = op.Job(operands)](const StepArguments& arguments) {
    LaunchJobs(context.queue, CountLines(split, arguments.rows), Bound(job, arguments));
  }};
}

Step Prepare(const Strided& op, Operands operands, const TensorType& output, Context context) {
  const TensorType& input = operands[0];
  const Copying shape{op.Walk(input, output), op.First(input), input.elements(),
                      SizeOf(input.dtype)};
  return {[=](const StepArguments& arguments) {
    LaunchCopy(context.queue, shape, arguments.rows * output.row_elements(), arguments.inputs[0],
               arguments.output);
  }};
}

Step Prepare(const Table& /*op*/, Operands operands, const TensorType& output, Context context) {
  const Loops loops = BroadcastLoops(operands.first(operands.size() - 1), output);
  const auto run = [=](const StepArguments& arguments) {
    LaunchWalk(context.queue, loops, arguments.rows * output.row_elements(),
               Bound(TableJob{}, arguments));
  };
  return {.run = run, .packing = Verbatim(operands.last(1))};
}

Step Prepare(const Take& op, Operands operands, const TensorType& output, Context context) {
  return {[=, loops = op.Walk(operands, output),
           job = op.Job(operands)](const StepArguments& arguments) {
    LaunchWalk(context.queue, loops, arguments.rows * output.row_elements(), Bound(job, arguments));
  }};
}

Step Prepare(const TopK& op, Operands operands, const TensorType& output, Context context) {
  return {[=, split = AxisSplit(output, op.axis),
           job = op.Job(operands[0])](const StepArguments& arguments) {
    LaunchJobs(context.queue, CountLines(split, arguments.rows) * job.lines.size,
               Bound(job, arguments));
  }};
}

}  // namespace convserve::cuda
