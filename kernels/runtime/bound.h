#pragma once

// Gives the jobs of the general ops the addresses of one run.

#include "kernels/ops/jobs.h"
#include "kernels/runtime/step.h"

namespace convserve {

inline ElementwiseJob Bound(ElementwiseJob job, const StepArguments& arguments) {
  for (int k = 0; k < job.count; ++k) job.operands[k].data = arguments.inputs[k];
  job.output.data = arguments.output;
  return job;
}

inline TableJob Bound(TableJob /*job*/, const StepArguments& arguments) {
  return {arguments.input_as<uint8_t>(),
          arguments.inputs.size() > 1 ? arguments.input_as<uint8_t>(1) : nullptr,
          reinterpret_cast<const uint8_t*>(arguments.packed), arguments.output_as<uint8_t>()};
}

inline TakeJob Bound(TakeJob job, const StepArguments& arguments) {
  job.data.data = arguments.inputs[0];
  job.indices.data = arguments.inputs[1];
  job.output.data = arguments.output;
  return job;
}

inline ReduceJob Bound(ReduceJob job, const StepArguments& arguments) {
  job.input.data = arguments.inputs[0];
  job.output.data = arguments.output;
  return job;
}

inline ScatterJob Bound(ScatterJob job, const StepArguments& arguments) {
  job.data.data = arguments.inputs[0];
  job.indices.data = arguments.inputs[1];
  job.updates.data = arguments.inputs[2];
  job.output.data = arguments.output;
  return job;
}

inline TopKJob Bound(TopKJob job, const StepArguments& arguments) {
  job.input.data = arguments.inputs[0];
  job.output = arguments.output_as<int64_t>();
  return job;
}

inline ProductJob ProductsOf(const Products& shape, DType dtype, const StepArguments& arguments) {
  return {shape,
          IsReal(dtype),
          {dtype, arguments.inputs[0]},
          {dtype, arguments.inputs[1]},
          {dtype, arguments.output}};
}

// How many lines along an axis the first `rows` of an output hold.
inline int64_t CountLines(const AxisSplit& output, int64_t rows) {
  return output.Outer(rows) * output.inner;
}

}  // namespace convserve
