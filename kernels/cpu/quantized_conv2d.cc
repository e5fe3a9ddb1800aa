// Quantized convolution as a matrix product of unsigned patches and signed weights, a tile of
// pixels at a time. An int8 input and a uint8 weight are moved by 128, with their zero points, to
// suit. With zero points a and b, the sum of (x - a)(w - b) is sum(x w) - b sum(x) - a sum(w - b).

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "kernels/cpu/integer_kernels.h"
#include "kernels/cpu/steps.h"

namespace convserve::cpu {
namespace {

class QuantizedConvolution {
 public:
  QuantizedConvolution(const QuantizedConv2d& op, Operands operands, const TensorType& output)
      : op_(op),
        geometry_(op.convolution.Slide(operands[0], operands[1])),
        output_dtype_(output.dtype),
        channels_(operands[0].channels()),
        filters_(output.channels()),
        depthwise_(op.convolution.groups == channels_ && filters_ == channels_ && channels_ > 1),
        groups_(depthwise_ ? 1 : op.convolution.groups),
        run_taps_(op.convolution.groups == 1 && geometry_.width.dilation == 1
                      ? geometry_.width.kernel
                      : 1),
        run_count_(geometry_.height.kernel * geometry_.width.kernel / run_taps_),
        run_bytes_(run_taps_ * channels_ / groups_),
        run_terms_(RoundUp(run_bytes_, depthwise_ ? kFilterBlock : kTermBlock)),
        x_zero_point_(op.x_zero_point + (operands[0].dtype == DType::kInt8 ? 128 : 0)),
        w_shift_(operands[1].dtype == DType::kUInt8 ? 128 : 0),
        symmetric_(std::ranges::all_of(op.w_zero_point, [&](int z) { return z == w_shift_; })) {}

  // Packed: offsets, weight zero points, biases and multipliers, one of each for a filter, then
  // weights. Spare lanes read past each array, and what follows the multipliers must be no NaN.
  int64_t packed_bytes() const {
    return weights_offset() + terms() * (depthwise_ ? 4 : groups_ * padded_filters());
  }
  // For each thread: a tile's sums, where its runs are, a run of the border, and copies of runs.
  int64_t scratch_bytes() const {
    return RoundUp(sums_bytes() + pointers_bytes() + run_terms_ + kTilePatches * terms(),
                   kAlignment);
  }
  int64_t sample_pixels() const { return geometry_.height.positions * geometry_.width.positions; }
  int64_t tile_multiply_adds() const {
    return kTilePatches * (depthwise_ ? 1 : filters_) * terms();
  }

  void Pack(std::span<const Tensor> constants, std::byte* packed) const {
    auto* offsets = reinterpret_cast<uint32_t*>(packed);
    auto* multipliers = reinterpret_cast<float*>(offsets + 3 * filters_);
    for (int64_t f = 0; f < filters_; ++f) {
      const int32_t zero_point = op_.WeightZeroPoint(f) - w_shift_;
      const uint32_t sum = PackFilter(constants[0], f, zero_point, packed + weights_offset());
      offsets[2 * filters_ + f] = constants.size() == 2 ? constants[1].as<uint32_t>()[f] : 0;
      offsets[f] = 0 - x_zero_point_ * sum;
      offsets[filters_ + f] = zero_point;
      if (op_.requantization) multipliers[f] = op_.requantization->Multiplier(f);
    }
  }

  // The input is uint8, and it and the output are channels-last.
  void RunTile(const StepArguments& arguments, int64_t first_pixel, std::byte* scratch) const {
    const std::byte* weights = arguments.packed + weights_offset();
    const IntegerTile tile{
        .runs = reinterpret_cast<const uint8_t**>(scratch + sums_bytes()),
        .run_count = run_count_,
        .run_bytes = run_bytes_,
        .run_terms = run_terms_,
        .patch_count = std::min(kTilePatches, arguments.rows * sample_pixels() - first_pixel),
        .filters = filters_ / groups_,
        .sums = reinterpret_cast<uint32_t*>(scratch)};
    for (int64_t group = 0; group < groups_; ++group) {
      FindRuns(arguments, first_pixel, tile.patch_count, group, scratch + sums_bytes());
      if (depthwise_) {
        MultiplyDepthwise(tile, reinterpret_cast<const int32_t*>(weights));
      } else {
        MultiplyPatches(
            tile, reinterpret_cast<const int8_t*>(weights) + group * padded_filters() * terms());
      }
      FinishSums(tile, EpilogueFor(arguments, first_pixel, group * tile.filters));
    }
  }

 private:
  int64_t terms() const { return run_count_ * run_terms_; }
  int64_t padded_filters() const { return RoundUp(filters_ / groups_, kFilterBlock); }
  int64_t weights_offset() const { return RoundUp(4 * (4 * filters_ + kFilterBlock), kAlignment); }
  int64_t sums_bytes() const { return kTilePatches * padded_filters() * 4; }
  int64_t pointers_bytes() const { return kTilePatches * run_count_ * sizeof(void*); }

  // Orders a filter's terms by tap and then channel. Returns the sum of (w - zero_point).
  uint32_t PackFilter(const Tensor& weight, int64_t filter, int32_t zero_point,
                      std::byte* packed) const {
    const int64_t depth = weight.type.channels();
    const int64_t count = weight.type.row_elements();
    const int64_t within = filter % (filters_ / groups_);
    const int64_t slot = filter / (filters_ / groups_) * padded_filters() + within;
    uint32_t sum = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index =
          weight.type.format == Format::kChannelsLast ? i : i % depth * (count / depth) + i / depth;
      const auto w = static_cast<int8_t>(weight.as<uint8_t>()[filter * count + index] - w_shift_);
      sum += w - zero_point;
      if (depthwise_) {
        reinterpret_cast<int32_t*>(packed)[i * run_terms_ + filter] = w - zero_point;
      } else {
        const int64_t term = i / run_bytes_ * run_terms_ + i % run_bytes_;
        reinterpret_cast<int8_t*>(packed)[(slot - slot % kFilterBlock) * terms() +
                                          (term - term % kTermBlock) * kFilterBlock +
                                          slot % kFilterBlock * kTermBlock + term % kTermBlock] = w;
      }
    }
    return sum;
  }

  // Points at each run in the input. Only one that crosses the border is copied, or one whose last
  // block of terms would read past the input's end.
  void FindRuns(const StepArguments& arguments, int64_t first_pixel, int64_t count, int64_t group,
                std::byte* scratch) const {
    const auto [height, width] = geometry_;
    const int64_t channels = channels_;
    const int64_t run_taps = run_taps_;
    const int64_t depth = channels / groups_;
    const uint8_t* input = arguments.input_as<uint8_t>() + group * depth;
    const int64_t last_safe =
        arguments.rows * height.image * width.image * channels - group * depth - run_terms_;
    auto** runs = reinterpret_cast<const uint8_t**>(scratch);
    auto* const border = reinterpret_cast<uint8_t*>(scratch + pointers_bytes());
    std::memset(border, x_zero_point_, run_terms_);
    uint8_t* copy = border;

    int64_t column = first_pixel % width.positions;
    int64_t line = first_pixel / width.positions % height.positions;
    int64_t sample = first_pixel / sample_pixels();
    for (int64_t p = 0; p < RoundUp(count, kPatchBlock); ++p) {
      const uint8_t** run = runs + p;
      for (int64_t i = 0; i < height.kernel; ++i) {
        const int64_t y = height.Start(line) + i * height.dilation;
        const bool line_inside = p < count && y >= 0 && y < height.image;
        for (int64_t j = 0; j < width.kernel; j += run_taps, run += kTilePatches) {
          const int64_t x = width.Start(column) + j * width.dilation;
          *run = border;
          if (!line_inside || x + run_taps <= 0 || x >= width.image) continue;
          const int64_t offset = ((sample * height.image + y) * width.image + x) * channels;
          if (x >= 0 && x + run_taps <= width.image && offset <= last_safe) {
            *run = input + offset;
            continue;
          }
          const int64_t before = std::max<int64_t>(-x, 0);
          const int64_t inside = std::min(run_taps, width.image - x) - before;
          *run = copy += run_terms_;
          std::memcpy(copy, border, run_terms_);
          std::memcpy(copy + before * depth, input + (offset + before * channels), inside * depth);
        }
      }
      if (++column < width.positions) continue;
      column = 0;
      if (++line < height.positions) continue;
      line = 0;
      ++sample;
    }
  }

  IntegerEpilogue EpilogueFor(const StepArguments& arguments, int64_t pixel, int64_t filter) const {
    const uint32_t* offsets = reinterpret_cast<const uint32_t*>(arguments.packed) + filter;
    return {.offsets = offsets,
            .weight_zero_points = depthwise_ || symmetric_ ? nullptr : offsets + filters_,
            .multipliers = reinterpret_cast<const float*>(offsets + 3 * filters_),
            .biases = reinterpret_cast<const int32_t*>(offsets + 2 * filters_),
            .dtype = output_dtype_,
            .rounding = op_.requantization ? op_.requantization->rounding : Rounding{},
            .zero_point = op_.requantization ? op_.requantization->y_zero_point : 0,
            .output = arguments.output + (pixel * filters_ + filter) * SizeOf(output_dtype_),
            .output_stride = filters_};
  }

  QuantizedConv2d op_;
  Geometry geometry_;
  DType output_dtype_;
  int64_t channels_;
  int64_t filters_;
  bool depthwise_;  // One filter for each channel: summed across channels, as a single group.
  int64_t groups_;
  int64_t run_taps_;  // A row of the kernel if its bytes lie together, else 1.
  int64_t run_count_;
  int64_t run_bytes_;
  int64_t run_terms_;
  int32_t x_zero_point_;
  int32_t w_shift_;
  bool symmetric_;
};

Step ToUnsignedStep(int64_t row_elements) {
  return {[=](const StepArguments& arguments) {
    std::transform(arguments.inputs[0], arguments.inputs[0] + arguments.rows * row_elements,
                   arguments.output, [](std::byte value) { return value ^ std::byte{0x80}; });
  }};
}

}  // namespace

Step Prepare(const QuantizedConv2d& op, Operands operands, const TensorType& output,
             Threads threads) {
  const auto convolution = std::make_shared<const QuantizedConvolution>(op, operands, output);
  Step step{.scratch_bytes = threads.limit * convolution->scratch_bytes()};
  step.packing = {.bytes = convolution->packed_bytes(),
                  .pack = [=](std::span<const Tensor> constants, std::byte* packed) {
                    convolution->Pack(constants, packed);
                  }};
  step.run = [=](const StepArguments& arguments) {
    threads.Split(DivideUp(arguments.rows * convolution->sample_pixels(), kTilePatches),
                  convolution->tile_multiply_adds(), [&](int64_t begin, int64_t end, int thread) {
                    std::byte* scratch = arguments.scratch + thread * convolution->scratch_bytes();
                    for (int64_t tile = begin; tile < end; ++tile) {
                      convolution->RunTile(arguments, tile * kTilePatches, scratch);
                    }
                  });
  };

  const TensorType& input = operands[0];
  StepChain chain;
  AddConversion(chain, input, input.With(Format::kChannelsLast), threads);
  if (input.dtype == DType::kInt8) chain.Add(ToUnsignedStep(input.row_elements()), input.bytes());
  chain.Add(std::move(step), output.bytes());
  AddConversion(chain, output.With(Format::kChannelsLast), output, threads);
  return std::move(chain).Build();
}

}  // namespace convserve::cpu
