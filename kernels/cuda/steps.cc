#include "kernels/cuda/steps.h"

#include <utility>
#include <vector>

#include "kernels/ops/broadcast.h"

namespace convserve::cuda {
namespace {

Step ConvertStep(const TensorType& input, DType to, Queue queue) {
  return {[=, from = input.dtype, row = input.row_elements()](const StepArguments& arguments) {
    LaunchConvert(queue, arguments.rows * row, from, arguments.inputs[0], to, arguments.output);
  }};
}

// Each sample is a matrix of channels by pixels, or the reverse.
Step TransposeStep(const TensorType& input, Queue queue) {
  int64_t rows = input.channels();
  int64_t columns = input.height() * input.width();
  if (input.format == Format::kChannelsLast) std::swap(rows, columns);
  return {[=, dtype = input.dtype](const StepArguments& arguments) {
    LaunchTranspose(queue, {arguments.rows, rows, columns}, dtype, arguments.inputs[0],
                    arguments.output);
  }};
}

// The elements of one pixel in a plane of an image.
int64_t DepthOf(const TensorType& image) { return AxisSplit(image, 3).inner; }

bool CoversTheImage(const Axis& axis) {
  return axis.kernel == axis.image && axis.span() == axis.image && axis.padded() == axis.image;
}

}  // namespace

bool SameOrder(const TensorType& from, const TensorType& to) {
  return from.format == to.format || from.channels() == 1 || from.height() * from.width() == 1;
}

void AddConversion(StepChain& chain, const TensorType& from, const TensorType& to, Queue queue) {
  // Transpose on the side with fewer bytes.
  const TensorType transposed = SizeOf(from.dtype) <= SizeOf(to.dtype) ? from : from.With(to.dtype);
  if (transposed.dtype != from.dtype) chain.Add(ConvertStep(from, to.dtype, queue), to.bytes());
  if (!SameOrder(from, to)) chain.Add(TransposeStep(transposed, queue), transposed.bytes());
  if (transposed.dtype != to.dtype) chain.Add(ConvertStep(from, to.dtype, queue), to.bytes());
}

Step Prepare(const Activation& op, Operands operands, const TensorType& output, Context context) {
  return {[=, from = operands[0].dtype](const StepArguments& arguments) {
    LaunchActivation(context.queue, op.function, arguments.rows * output.row_elements(), from,
                     arguments.inputs[0], nullptr, output.dtype, arguments.output);
  }};
}

Step Prepare(const ActivationBackward& op, Operands /*operands*/, const TensorType& output,
             Context context) {
  return {[=](const StepArguments& arguments) {
    LaunchActivationBackward(context.queue, op.function, op.from_output,
                             arguments.rows * output.row_elements(), output.dtype,
                             arguments.inputs[0], arguments.inputs[1], arguments.output);
  }};
}

Step Prepare(const Affine& op, Operands operands, const TensorType& output, Context context) {
  const auto run = [=, split = AxisSplit(output, 1)](const StepArguments& arguments) {
    LaunchAffine(context.queue, op.activation, LinesOf(split, arguments.rows), output.dtype,
                 arguments.inputs[0], As<float>(arguments.packed), arguments.output);
  };
  return {.run = run, .packing = Verbatim(operands.subspan(1))};
}

Step Prepare(const Binary& op, Operands operands, const TensorType& output, Context context) {
  const Loops loops = BroadcastLoops(operands, output);
  return {[=](const StepArguments& arguments) {
    LaunchBinary(context.queue, op.kind, loops, arguments.rows * output.row_elements(),
                 output.dtype, arguments.inputs[0], arguments.inputs[1], arguments.output);
  }};
}

Step Prepare(const Clone& /*op*/, Operands operands, const TensorType& output, Context context) {
  if (SameOrder(operands[0], output)) return ConvertStep(operands[0], output.dtype, context.queue);
  if (!IsForImages(operands[0].dtype) || !IsForImages(output.dtype)) {
    return Prepare(Elementwise{.dtype = output.dtype}, operands, output, context);
  }
  StepChain chain;
  AddConversion(chain, operands[0], output, context.queue);
  return std::move(chain).Build();
}

Step Prepare(const Concat& op, Operands operands, const TensorType& output, Context context) {
  AxisSplit split(output, op.axis);
  // An element of 8 bytes moves as two of 4.
  const DType dtype = SizeOf(output.dtype) == 8 ? DType::kInt32 : output.dtype;
  split.inner *= SizeOf(output.dtype) / SizeOf(dtype);
  std::vector<int64_t> widths;
  for (const TensorType& operand : operands) widths.push_back(operand.shape[op.axis] * split.inner);
  return {[=](const StepArguments& arguments) {
    Band band{.rows = split.Outer(arguments.rows), .all_columns = split.size * split.inner};
    for (size_t k = 0; k < widths.size(); ++k) {
      band.columns = widths[k];
      LaunchInsert(context.queue, band, dtype, arguments.inputs[k], arguments.output);
      band.first += band.columns;
    }
  }};
}

Step Prepare(const Fold& op, Operands /*operands*/, const TensorType& output, Context context) {
  return {[=, geometry = op.Slide()](const StepArguments& arguments) {
    LaunchFold(context.queue, arguments.rows * output.channels(), geometry, output.dtype,
               arguments.inputs[0], arguments.output);
  }};
}

Step Prepare(const Lookup& op, Operands operands, const TensorType& output, Context context) {
  const auto run = [=, picture = operands[0]](const StepArguments& arguments) {
    LaunchLookup(context.queue,
                 {.samples = arguments.rows,
                  .pixels = output.height() * output.width(),
                  .groups = 1,
                  .depth = picture.channels(),
                  .padded_depth = op.channels,
                  .from_channels_last = picture.format == Format::kChannelsLast},
                 arguments.input_as<uint8_t>(), output.dtype, arguments.packed, arguments.output);
  };
  return {.run = run, .packing = Verbatim(operands.subspan(1))};
}

Step Prepare(const Pad& op, Operands operands, const TensorType& output, Context context) {
  const Extent input{operands[0].height(), operands[0].width()};
  const int64_t depth = DepthOf(output);
  return {[=, value_bits = op.ValueBits(output.dtype)](const StepArguments& arguments) {
    const int64_t planes = arguments.rows * output.channels() / depth;
    LaunchPad(context.queue, {planes, input, depth, op.sides, op.mode, value_bits}, output.dtype,
              arguments.inputs[0], arguments.output);
  }};
}

Step Prepare(const Pool& op, Operands operands, const TensorType& output, Context context) {
  if (IsEightBit(operands[0].dtype)) {
    const TensorType input = operands[0].With(DType::kFloat32);
    const TensorType result = output.With(DType::kFloat32);
    StepChain chain;
    AddConversion(chain, operands[0], input, context.queue);
    chain.Add(Prepare(op, {&input, 1}, result, context), result.bytes());
    AddConversion(chain, result, output, context.queue);
    return std::move(chain).Build();
  }
  const Geometry geometry = op.Slide(operands[0]);
  const bool mean = op.kind == PoolKind::kAverage;
  const int64_t depth = DepthOf(output);
  return {[=](const StepArguments& arguments) {
    const int64_t planes = arguments.rows * output.channels() / depth;
    if (CoversTheImage(geometry.height) && CoversTheImage(geometry.width)) {
      LaunchReduction(context.queue, mean ? ReduceKind::kMean : ReduceKind::kMax,
                      {planes, geometry.height.image * geometry.width.image, depth}, output.dtype,
                      arguments.inputs[0], arguments.output);
    } else {
      LaunchPool(context.queue, {planes, depth, geometry, mean, op.count_padding}, output.dtype,
                 arguments.inputs[0], arguments.output);
    }
  }};
}

Step Prepare(const Reshape& /*op*/, Operands /*operands*/, const TensorType& output,
             Context context) {
  return ConvertStep(output, output.dtype, context.queue);
}

Step Prepare(const Resize& op, Operands operands, const TensorType& output, Context context) {
  const Extent input{operands[0].height(), operands[0].width()};
  const auto run = [=, depth = DepthOf(output)](const StepArguments& arguments) {
    const int64_t planes = arguments.rows * output.channels() / depth;
    LaunchResize(
        context.queue, {planes, depth, input, op.size, op.interpolation == Interpolation::kLinear},
        output.dtype, arguments.inputs[0], As<ResizeSource>(arguments.packed), arguments.output);
  };
  return {.run = run, .packing = SourcesOf(op, operands[0])};
}

Step Prepare(const Softmax& op, Operands /*operands*/, const TensorType& output, Context context) {
  return {[=, split = AxisSplit(output, op.axis)](const StepArguments& arguments) {
    LaunchSoftmax(context.queue, LinesOf(split, arguments.rows), output.dtype, arguments.inputs[0],
                  arguments.output);
  }};
}

Step Prepare(const Unfold& op, Operands operands, const TensorType& output, Context context) {
  const TensorType planar = operands[0].With(Format::kContiguous);
  const auto unfold = [=, geometry = op.Slide(planar)](const StepArguments& arguments) {
    LaunchUnfold(context.queue, arguments.rows * planar.channels(), geometry, planar.dtype,
                 arguments.inputs[0], arguments.output);
  };
  StepChain chain;
  AddConversion(chain, operands[0], planar, context.queue);
  chain.Add({unfold}, output.bytes());
  return std::move(chain).Build();
}

}  // namespace convserve::cuda
