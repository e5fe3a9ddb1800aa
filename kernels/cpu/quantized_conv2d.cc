// With zero points a and b, a quantized convolution is the sum of (x - a)(w - b). It is computed in
// one of three ways, all exact:
//
// - With VNNI, as unsigned bytes times signed ones: sum(x w) - b sum(x) - a sum(w - b). An int8
//   input and a uint8 weight are moved by 128, with their zero points, to suit.
// - Otherwise the differences are multiplied as int16, which cannot saturate.
// - A depthwise one is the float32 kernel on the differences, in sums that stay below 2^24.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/cpu/float_kernels.h"
#include "kernels/cpu/integer_kernels.h"
#include "kernels/cpu/steps.h"
#include "kernels/cpu/tiling.h"

namespace convserve::cpu {
namespace {

constexpr int64_t kLargestProduct = 255 * 255;

// What the ways share. Their packing begins with a table for each field of IntegerEpilogue, and
// then a word that says whether a bias is large.
class Layer {
 public:
  Layer(const QuantizedConv2d& op, Operands operands, const TensorType& output)
      : op(op),
        geometry(op.convolution.Slide(operands[0], operands[1])),
        input(operands[0]),
        filters(output.channels()),
        output_dtype_(output.dtype),
        table_(RoundUp(filters, kAlignment / kWordBytes)) {}

  enum Table : uint8_t { kOffsets, kZeroPoints, kBiases, kMultipliers, kLargeBias };
  template <typename Byte>
  auto* At(Byte* packed, Table table) const {
    using Word = std::conditional_t<std::is_const_v<Byte>, const int32_t, int32_t>;
    return reinterpret_cast<Word*>(packed) + table * table_;
  }
  int64_t tables_bytes() const { return kLargeBias * table_ * kWordBytes + kAlignment; }

  void PackTables(std::span<const Tensor> constants, std::byte* packed) const {
    const int64_t room = INT32_MAX - constants[0].type.row_elements() * kLargestProduct;
    for (int64_t f = 0; f < filters; ++f) {
      const int32_t bias = constants.size() == 2 ? constants[1].as<int32_t>()[f] : 0;
      At(packed, kBiases)[f] = bias;
      if (!op.requantization) continue;
      At(packed, kMultipliers)[f] = BitCast<int32_t>(op.requantization->Multiplier(f));
      if (bias != 0 && std::abs(int64_t{bias}) > room) *At(packed, kLargeBias) = 1;
    }
  }

  // A filter's w - b, by tap and then channel.
  std::vector<int32_t> Differences(const Tensor& weight, int64_t filter) const {
    const int64_t depth = weight.type.channels();
    const int64_t taps = weight.type.row_elements() / depth;
    const bool ordered = weight.type.format == Format::kChannelsLast;
    const int32_t flip = weight.type.dtype == DType::kInt8 ? 0x80 : 0;
    const int32_t centre = op.WeightZeroPoint(filter) + flip;
    const uint8_t* bytes = weight.as<uint8_t>() + filter * taps * depth;
    std::vector<int32_t> differences(taps * depth);
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t c = 0; c < depth; ++c) {
        differences[tap * depth + c] =
            (bytes[ordered ? tap * depth + c : c * taps + tap] ^ flip) - centre;
      }
    }
    return differences;
  }

  IntegerEpilogue EpilogueAt(const StepArguments& arguments, int64_t pixel, int64_t filter) const {
    return {
        .offsets = At(arguments.packed, kOffsets) + filter,
        .weight_zero_points = At(arguments.packed, kZeroPoints) + filter,
        .biases = At(arguments.packed, kBiases) + filter,
        .multipliers = reinterpret_cast<const float*>(At(arguments.packed, kMultipliers)) + filter,
        .large_bias = *At(arguments.packed, kLargeBias) != 0,
        .dtype = output_dtype_,
        .rounding = op.requantization ? op.requantization->rounding : Rounding{},
        .zero_point = op.requantization ? op.requantization->y_zero_point : 0,
        .output = arguments.output + (pixel * filters + filter) * SizeOf(output_dtype_),
        .output_stride = filters};
  }

  const QuantizedConv2d op;
  const Geometry geometry;
  const TensorType input;
  const int64_t filters;

 private:
  const DType output_dtype_;
  const int64_t table_;
};

class Product : Layer {
 public:
  Product(const Layer& layer, const TensorType& weight)
      : Layer(layer),
        x_zero_point_(op.x_zero_point + (input.dtype == DType::kInt8 ? 128 : 0)),
        w_shift_(weight.dtype == DType::kUInt8 ? 128 : 0),
        finder_(geometry, input.channels() * size_, groups_,
                static_cast<std::byte>(bytes_ ? x_zero_point_ : 0)),
        group_words_(RoundUp(filters / groups_, shape_.lanes) * finder_.words()),
        most_(MostPatches(finder_, groups_ * group_words_ * kWordBytes, shape_.block_patches)) {}

  int64_t packed_bytes() const { return tables_bytes() + groups_ * group_words_ * kWordBytes; }
  int64_t scratch_bytes() const {
    return finder_.ScratchBytes(most_) +
           RoundUp(most_ * (kFiltersAtOnce + 1) * kWordBytes, kAlignment);
  }

  void Pack(std::span<const Tensor> constants, std::byte* packed) const {
    PackTables(constants, packed);
    const int64_t each = filters / groups_;
    for (int64_t f = 0; f < filters; ++f) {
      const int32_t zero_point = bytes_ ? op.WeightZeroPoint(f) - w_shift_ : 0;
      const auto [start, step] = shape_.Place(each, finder_.words(), f % each);
      std::byte* const to =
          packed + tables_bytes() + (f / each * group_words_ + start) * kWordBytes;
      uint32_t sum = 0;
      int64_t run_start = 0;
      for (int64_t at = 0; const int32_t difference : Differences(constants[0], f)) {
        sum += difference;
        const int32_t stored = difference + zero_point;
        std::memcpy(to + at / kWordBytes * step * kWordBytes + at % kWordBytes, &stored,
                    bytes_ ? 1 : 2);
        if ((at += size_) - run_start == finder_.tap_bytes()) at = run_start += finder_.run_bytes();
      }
      At(packed, kZeroPoints)[f] = zero_point;
      if (bytes_) At(packed, kOffsets)[f] = static_cast<int32_t>(0 - x_zero_point_ * sum);
    }
  }

  // The input is uint8 or int16, as the kernel wants it.
  void Run(const StepArguments& arguments, Threads threads) const {
    const int64_t pixels = arguments.rows * finder_.sample_patches();
    const int64_t each = filters / groups_;
    const double cost = CostOf(pixels, filters * finder_.words());
    const bool symmetric =
        !bytes_ || std::ranges::all_of(op.w_zero_point, [&](int zero) { return zero == w_shift_; });
    const Tiling tiling(pixels, most_, shape_.block_patches, DivideUp(each, kFiltersAtOnce),
                        threads.For(cost));
    tiling.Run(
        threads, cost,
        [&](int64_t pixel, int64_t count, int64_t panel, int64_t panels, int thread) {
          std::byte* scratch = arguments.scratch + thread * scratch_bytes();
          auto* sums = reinterpret_cast<int32_t*>(scratch + finder_.ScratchBytes(most_));
          int32_t* patch_sums = symmetric ? nullptr : sums + most_ * kFiltersAtOnce;
          Patches patches =
              finder_.Find(arguments.inputs[0], arguments.rows, pixel, count, scratch);
          for (int64_t group = 0; group < groups_; ++group, patches.offset += finder_.tap_bytes()) {
            if (!symmetric) SumPatches(patches, patch_sums);
            for (int64_t f = panel * kFiltersAtOnce; f < (panel + panels) * kFiltersAtOnce;
                 f += kFiltersAtOnce) {
              const int64_t some = std::min(kFiltersAtOnce, each - f);
              const int64_t word = group * group_words_ + f * finder_.words();
              MultiplyIntegers(patches, arguments.packed + tables_bytes() + word * kWordBytes, some,
                               sums);
              IntegerEpilogue epilogue = EpilogueAt(arguments, pixel, group * each + f);
              epilogue.patch_sums = patch_sums;
              FinishSums(sums, kFiltersAtOnce, count, some, epilogue);
            }
          }
        });
  }

 private:
  void SumPatches(const Patches& patches, int32_t* sums) const {
    for (int64_t p = 0; p < patches.count; ++p) {
      uint32_t sum = 0;
      for (int64_t run = 0; run < patches.run_count; ++run) {
        const auto* bytes = reinterpret_cast<const uint8_t*>(patches.runs[run * patches.count + p] +
                                                             patches.offset);
        sum = std::accumulate(bytes, bytes + finder_.tap_bytes(), sum);
      }
      sums[p] = static_cast<int32_t>(sum);
    }
  }

  const PanelShape shape_ = Panels();
  const bool bytes_ = MultipliesBytes();
  const int64_t size_ = bytes_ ? 1 : 2;
  const int64_t groups_ = op.convolution.groups;
  const int32_t x_zero_point_;
  const int32_t w_shift_;
  const PatchFinder finder_;
  const int64_t group_words_;
  const int64_t most_;
};

// Converts a few rows at a time, so that the floats stay in the cache.
class Depthwise : Layer {
 public:
  static bool Suits(const Layer& layer) {
    const int64_t groups = layer.op.convolution.groups;
    return groups == layer.input.channels() && groups == layer.filters &&
           groups >= Panels().lanes && layer.geometry.width.kernel <= kMostTaps;
  }

  explicit Depthwise(const Layer& layer) : Layer(layer) {
    const Axis& height = geometry.height;
    if (!banded_) return;
    const int64_t fitting = (192 << 10) / (line_ * kWordBytes);
    band_ = std::clamp<int64_t>((fitting - height.kernel) / height.stride + 1, 2, 16);
    lines_ = std::min((band_ - 1) * height.stride + height.kernel, height.image);
  }

  int64_t packed_bytes() const { return tables_bytes() + taps_ * filters * kWordBytes; }
  int64_t scratch_bytes() const {
    return RoundUp((lines_ * line_ + 2 * row_) * kWordBytes, kAlignment);
  }

  void Pack(std::span<const Tensor> constants, std::byte* packed) const {
    PackTables(constants, packed);
    auto* weights = reinterpret_cast<float*>(packed + tables_bytes());
    for (int64_t f = 0; f < filters; ++f) {
      for (int64_t tap = 0; const int32_t w : Differences(constants[0], f))
        weights[tap++ * filters + f] = w;
    }
  }

  void Run(const StepArguments& arguments, Threads threads) const {
    const int64_t bands = DivideUp(geometry.height.positions, band_);
    const double cost = static_cast<double>(band_) * row_ * taps_;
    threads.Split(arguments.rows * bands, cost, [&](int64_t begin, int64_t end, int thread) {
      auto* floats = reinterpret_cast<float*>(arguments.scratch + thread * scratch_bytes());
      for (int64_t i = begin; i < end; ++i) {
        (this->*(banded_ ? &Depthwise::RunBand : &Depthwise::RunRow))(arguments, i / bands,
                                                                      i % bands * band_, floats);
      }
    });
  }

 private:
  static constexpr int64_t kMostTaps = (1 << 24) / kLargestProduct;

  void Convert(const StepArguments& arguments, int64_t sample, int64_t first, int64_t lines,
               float* to) const {
    Centre(input.dtype, arguments.inputs[0] + (sample * geometry.height.image + first) * line_,
           lines * line_, op.x_zero_point, to);
  }

  // Gives the sums of output row `y`, over the kernel's rows from `first` on. They follow the
  // floats.
  const float* Convolve(const StepArguments& arguments, const Axis& height, int64_t y,
                        int64_t first, float* floats) const {
    const auto* weights = reinterpret_cast<const float*>(arguments.packed + tables_bytes());
    const auto* zeros = reinterpret_cast<const float*>(At(arguments.packed, kOffsets));
    float* sums = floats + lines_ * line_;
    ConvolveRow({height, geometry.width}, filters, floats, y,
                weights + first * geometry.width.kernel * filters, {zeros, nullptr, sums, filters});
    return sums;
  }

  template <typename Sum>
  void Finish(const StepArguments& arguments, int64_t sample, int64_t y, const Sum* sums) const {
    const auto& [height, width] = geometry;
    FinishSums(sums, filters, width.positions, filters,
               EpilogueAt(arguments, (sample * height.positions + y) * width.positions, 0));
  }

  void RunBand(const StepArguments& arguments, int64_t sample, int64_t first, float* floats) const {
    Axis height = geometry.height;
    const int64_t last = std::min(first + band_, height.positions) - 1;
    const int64_t top = std::clamp<int64_t>(height.Start(first), 0, height.image);
    height.image = std::clamp(height.Start(last) + height.kernel, top, height.image) - top;
    height.before += top;
    Convert(arguments, sample, top, height.image, floats);
    for (int64_t y = first; y <= last; ++y)
      Finish(arguments, sample, y, Convolve(arguments, height, y, 0, floats));
  }

  // Converts only the rows that it reads, and takes a large kernel in parts.
  void RunRow(const StepArguments& arguments, int64_t sample, int64_t y, float* floats) const {
    const Axis& height = geometry.height;
    auto* totals = reinterpret_cast<int32_t*>(floats + lines_ * line_ + row_);
    std::fill_n(totals, row_, 0);
    const int64_t end = height.TapsBelow(y, height.image);
    for (int64_t first = height.TapsBelow(y, 0); first < end; first += lines_) {
      const int64_t count = std::min(lines_, end - first);
      for (int64_t i = 0; i < count; ++i) {
        Convert(arguments, sample, height.Start(y) + (first + i) * height.dilation, 1,
                floats + i * line_);
      }
      const float* sums = Convolve(arguments, {count, count, 1, 1, 0, 0, 1}, 0, first, floats);
      for (int64_t i = 0; i < row_; ++i) totals[i] += static_cast<int32_t>(sums[i]);
    }
    Finish(arguments, sample, y, totals);
  }

  const int64_t line_ = geometry.width.image * filters;
  const int64_t row_ = geometry.width.positions * filters;
  const int64_t taps_ = geometry.height.kernel * geometry.width.kernel;
  // Whether neighbouring rows of the output share their rows of the input.
  const bool banded_ = taps_ <= kMostTaps && geometry.height.dilation == 1 &&
                       geometry.height.stride <= geometry.height.kernel;
  int64_t band_ = 1;  // rows of the output at once
  int64_t lines_ =
      std::min({kMostTaps / geometry.width.kernel, geometry.height.kernel, geometry.height.image});
};

template <typename Way>
Step StepOf(Way made, Threads threads) {
  const auto way = std::make_shared<const Way>(std::move(made));
  return {
      [=](const StepArguments& arguments) { way->Run(arguments, threads); },
      threads.limit * way->scratch_bytes(),
      {way->packed_bytes(), std::to_string(Panels().filters), std::bind_front(&Way::Pack, way)}};
}

// Adds what gives Product its input.
void AddFactors(StepChain& chain, const TensorType& input, int32_t zero_point, Threads threads) {
  const int64_t row = input.row_elements();
  if (!MultipliesBytes()) {
    const auto run = [=, dtype = input.dtype](const StepArguments& arguments) {
      threads.Split(arguments.rows * row, 2, [&](int64_t begin, int64_t end, int) {
        Centre(dtype, arguments.inputs[0] + begin, end - begin, zero_point,
               arguments.output_as<int16_t>() + begin);
      });
    };
    chain.Add({run}, 2 * input.bytes());
  } else if (input.dtype == DType::kInt8) {
    const auto run = [=](const StepArguments& arguments) {
      std::transform(arguments.inputs[0], arguments.inputs[0] + arguments.rows * row,
                     arguments.output, [](std::byte value) { return value ^ std::byte{0x80}; });
    };
    chain.Add({run}, input.bytes());
  }
}

}  // namespace

Step Prepare(const QuantizedConv2d& op, Operands operands, const TensorType& output,
             Threads threads) {
  const TensorType& input = operands[0];
  const Layer layer(op, operands, output);
  StepChain chain;
  AddConversion(chain, input, input.With(Format::kChannelsLast), threads);
  if (Depthwise::Suits(layer)) {
    chain.Add(StepOf(Depthwise(layer), threads), output.bytes());
  } else {
    AddFactors(chain, input, op.x_zero_point, threads);
    chain.Add(StepOf(Product(layer, operands[1]), threads), output.bytes());
  }
  AddConversion(chain, output.With(Format::kChannelsLast), output, threads);
  return std::move(chain).Build();
}

}  // namespace convserve::cpu
