#include <algorithm>
#include <utility>

#include "kernels/cpu/steps.h"
#include "kernels/cpu/transpose.h"
#include "kernels/tensor/element.h"

namespace convserve::cpu {
namespace {

// With one channel or one pixel, both formats lay the bytes out alike.
bool SameOrder(const TensorType& from, const TensorType& to) {
  return from.format == to.format || from.channels() == 1 || from.height() * from.width() == 1;
}

// Each sample is a matrix of channels by pixels, or the reverse. It moves in blocks that fit the
// first-level cache.
Step TransposeStep(const TensorType& input, Threads threads) {
  constexpr int64_t kBlockSide = 64;
  int64_t rows = input.channels();
  int64_t columns = input.height() * input.width();
  if (input.format == Format::kChannelsLast) std::swap(rows, columns);
  const int64_t block_rows = kBlockSide * DivideUp(kBlockSide, columns);
  const int64_t block_columns = kBlockSide * DivideUp(kBlockSide, rows);
  const int64_t across = DivideUp(columns, block_columns);
  const int64_t blocks = DivideUp(rows, block_rows) * across;

  return {[=, dtype = input.dtype](const StepArguments& arguments) {
    const int64_t size = SizeOf(dtype);
    const int64_t block_bytes = rows * columns * size / blocks;
    threads.Split(arguments.rows * blocks, block_bytes, [&](int64_t begin, int64_t end, int) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t sample = block / blocks * rows * columns;
        const int64_t row = block % blocks / across * block_rows;
        const int64_t column = block % across * block_columns;
        Transpose(dtype, {.from = arguments.inputs[0] + (sample + row * columns + column) * size,
                          .from_stride = columns,
                          .to = arguments.output + (sample + column * rows + row) * size,
                          .to_stride = rows,
                          .rows = std::min(block_rows, rows - row),
                          .columns = std::min(block_columns, columns - column)});
      }
    });
  }};
}

template <typename To, typename From>
Step DirectStep(int64_t row_elements, Threads threads) {
  return {[=](const StepArguments& arguments) {
    const From* from = arguments.input_as<From>();
    threads.Split(arguments.rows * row_elements, sizeof(To), [&](int64_t begin, int64_t end, int) {
      std::transform(from + begin, from + end, arguments.output_as<To>() + begin,
                     [](From element) { return Convert<To>(element); });
    });
  }};
}

Step DTypeStep(const TensorType& input, DType to, Threads threads) {
  if (input.dtype == to) {
    return DirectStep<std::byte, std::byte>(input.row_elements() * SizeOf(to), threads);
  }
  // The one pair for which passing through float32 would round twice.
  if (input.dtype == DType::kInt32 && to == DType::kBFloat16) {
    return DirectStep<BFloat16, int32_t>(input.row_elements(), threads);
  }
  return MapStep({}, input, to, threads);
}

}  // namespace

void AddConversion(StepChain& chain, const TensorType& from, const TensorType& to,
                   Threads threads) {
  // Transpose on the side with fewer bytes.
  const TensorType transposed = SizeOf(from.dtype) <= SizeOf(to.dtype) ? from : from.With(to.dtype);
  if (transposed.dtype != from.dtype) chain.Add(DTypeStep(from, to.dtype, threads), to.bytes());
  if (!SameOrder(from, to)) chain.Add(TransposeStep(transposed, threads), transposed.bytes());
  if (transposed.dtype != to.dtype) chain.Add(DTypeStep(from, to.dtype, threads), to.bytes());
}

Step InFloat32(Step step, const TensorType& input, const TensorType& output, Threads threads) {
  const TensorType result = output.With(DType::kFloat32);
  StepChain chain;
  AddConversion(chain, input, input.With(DType::kFloat32), threads);
  chain.Add(std::move(step), result.bytes());
  AddConversion(chain, result, output, threads);
  return std::move(chain).Build();
}

Step Prepare(const Reshape& /*op*/, Operands /*operands*/, const TensorType& output,
             Threads threads) {
  return DTypeStep(output, output.dtype, threads);
}

Step Prepare(const Clone& /*op*/, Operands operands, const TensorType& output, Threads threads) {
  if (!IsForImages(operands[0].dtype) || !IsForImages(output.dtype)) {
    return Prepare(Elementwise{.dtype = output.dtype}, operands, output, threads);
  }
  if (SameOrder(operands[0], output)) return DTypeStep(operands[0], output.dtype, threads);
  StepChain chain;
  AddConversion(chain, operands[0], output, threads);
  return std::move(chain).Build();
}

}  // namespace convserve::cpu
