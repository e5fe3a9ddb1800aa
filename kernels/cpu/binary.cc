#include "kernels/cpu/blocks.h"
#include "kernels/cpu/lines.h"
#include "kernels/cpu/steps.h"
#include "kernels/cpu/walk.h"
#include "kernels/ops/broadcast.h"

namespace convserve::cpu {
namespace {

// `count` elements from `start`, `stride` apart.
Line Gather(DType dtype, const std::byte* data, int64_t start, int64_t stride, int64_t count,
            float* block) {
  if (stride <= 1) return {AsFloats(dtype, data, start, stride == 0 ? 1 : count, block), stride};
  for (int64_t i = 0; i < count; ++i) {
    block[i] = *AsFloats(dtype, data, start + i * stride, 1, block + i);
  }
  return {block, 1};
}

}  // namespace

Step Prepare(const Binary& op, Operands operands, const TensorType& output, Threads threads) {
  const auto compute =
      [kind = op.kind, dtype = output.dtype, loops = BroadcastLoops(operands, output)](
          const StepArguments& arguments, int64_t start, int64_t count, float* result) {
        alignas(64) std::array<Block, 2> blocks;
        const auto combine = [&](int64_t line, int64_t first, int64_t done, int64_t part) {
          Offsets offsets;
          FindLine(loops, line, offsets);
          const auto operand = [&](int k) {
            const int64_t stride = loops.strides[0][k];
            return Gather(dtype, arguments.inputs[k], offsets[k] + first * stride, stride, part,
                          blocks[k].data());
          };
          CombineLines(kind, operand(0), operand(1), part, result + done);
        };
        ForEachPart(start, count, loops.sizes[0], combine);
        return result;
      };
  return BlockStep(output, threads, compute);
}

}  // namespace convserve::cpu
