#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <numeric>

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/steps.h"

namespace convserve::cpu {
namespace {

// Plain loops, which the compiler vectorises. The sums wrap.
void MultiplyInt32(const Products& shape, const uint32_t* a, const uint32_t* b,
                   uint32_t* __restrict c) {
  const int64_t depth = shape.depth;
  const int64_t columns = shape.columns;
  for (int64_t i = 0; i < shape.rows; ++i, a += depth, c += columns) {
    std::fill_n(c, columns, 0);
    for (int64_t j = 0; shape.transposed && j < columns; ++j) {
      c[j] = std::inner_product(a, a + depth, b + j * depth, 0U);
    }
    for (int64_t k = 0; !shape.transposed && k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) c[j] += a[k] * b[k * columns + j];
    }
  }
}

// `scratch` holds all three matrices as float32.
void MultiplyFloats(const Products& shape, DType dtype, const std::byte* a, const std::byte* b,
                    std::byte* c, float* scratch) {
  const auto [count, rows, depth, columns, first_stride, second_stride, transposed] = shape;
  const float* x = AsFloats(dtype, a, 0, rows * depth, scratch);
  const float* y = AsFloats(dtype, b, 0, depth * columns, scratch + rows * depth);
  float* sums =
      dtype == DType::kFloat32 ? reinterpret_cast<float*>(c) : scratch + (rows + columns) * depth;
  if (dnnl_sgemm('N', transposed ? 'T' : 'N', rows, columns, depth, 1, x, depth, y,
                 transposed ? depth : columns, 0, sums, columns) != dnnl_success) {
    // It has found no memory for its own copies. The slow way needs none.
    const ProductJob job{shape, true, {dtype, a}, {dtype, b}, {dtype, c}};
    for (int64_t i = 0; i < rows * columns; ++i) job(i);
  } else if (dtype != DType::kFloat32) {
    Narrow(sums, rows * columns, dtype, c);
  }
}

}  // namespace

Step Prepare(const MatMul& op, Operands operands, const TensorType& output, Threads threads) {
  const Products row = op.ShapeOf(operands, 1);
  const DType dtype = output.dtype;
  const int64_t outputs = row.rows * row.columns;
  const int64_t floats = SizeOf(dtype) == 2 ? (row.rows + row.columns) * row.depth + outputs : 0;
  const auto run = [=](const StepArguments& arguments) {
    const int64_t size = SizeOf(dtype);
    const int64_t count = arguments.rows * row.count;
    const double work = static_cast<double>(outputs) * row.depth;
    // oneDNN shares a lone product among the team, and keeps to one thread inside a team.
    UseTeam(count == 1 ? threads.For(work) : 1);
    threads.Split(count, work, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t i = begin; i < end; ++i) {
        const std::byte* a = arguments.inputs[0] + i * row.first_stride * size;
        const std::byte* b = arguments.inputs[1] + i * row.second_stride * size;
        std::byte* c = arguments.output + i * outputs * size;
        if (IsFloat(dtype)) {
          MultiplyFloats(row, dtype, a, b, c,
                         reinterpret_cast<float*>(arguments.scratch) + thread * floats);
        } else if (dtype == DType::kInt32) {
          MultiplyInt32(row, reinterpret_cast<const uint32_t*>(a),
                        reinterpret_cast<const uint32_t*>(b), reinterpret_cast<uint32_t*>(c));
        } else {
          const ProductJob job{row, IsReal(dtype), {dtype, a}, {dtype, b}, {dtype, c}};
          for (int64_t k = 0; k < outputs; ++k) job(k);
        }
      }
    });
  };
  return {.run = run, .scratch_bytes = threads.limit * floats * int64_t{sizeof(float)}};
}

}  // namespace convserve::cpu
