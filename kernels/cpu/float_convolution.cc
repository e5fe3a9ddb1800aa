#include "kernels/cpu/float_convolution.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "kernels/cpu/convert.h"
#include "kernels/cpu/formulas.h"
#include "kernels/cpu/tiling.h"

namespace convserve::cpu {

int64_t FloatConvolution::bias_bytes() const { return RoundUp(filters * kWordBytes, kAlignment); }

Packing FloatConvolution::PackingOf(std::string layout, int64_t weights,
                                    std::function<void(const Tensor&, float*)> pack) const {
  return {.bytes = bias_bytes() + weights * kWordBytes,
          .layout = fmt::format("{} {}", layout, Panels().filters),
          .pack = [*this, pack = std::move(pack)](std::span<const Tensor> constants,
                                                  std::byte* packed) {
            if (constants.size() == 2) {
              Widen(constants[1].type.dtype, constants[1].data, filters,
                    reinterpret_cast<float*>(packed));
            }
            pack(constants[0], reinterpret_cast<float*>(packed + bias_bytes()));
          }};
}

const float* FloatConvolution::WeightsOf(const StepArguments& arguments) const {
  return reinterpret_cast<const float*>(arguments.packed + bias_bytes());
}

Epilogue FloatConvolution::EpilogueOf(const StepArguments& arguments) const {
  Epilogue epilogue{reinterpret_cast<const float*>(arguments.packed),
                    residual ? arguments.input_as<float>(1) : nullptr, arguments.output_as<float>(),
                    filters};
  if (activation.kind == ActivationKind::kRelu) epilogue.low = 0;
  if (activation.kind == ActivationKind::kHardtanh) {
    epilogue.low = activation.first;
    epilogue.high = activation.second;
  }
  return epilogue;
}

void FloatConvolution::Activate(const Epilogue& epilogue, int64_t pixels, int64_t count) const {
  using enum ActivationKind;
  if (activation.kind == kIdentity || activation.kind == kRelu || activation.kind == kHardtanh)
    return;
  if (count == epilogue.stride) count *= std::exchange(pixels, 1);
  for (float* line = epilogue.output; pixels > 0; --pixels, line += epilogue.stride) {
    Forward(activation, line, count, line);
  }
}

void ReadFilter(const Tensor& weight, int64_t filter, std::vector<float>& floats) {
  const int64_t count = weight.type.row_elements();
  const int64_t depth = weight.type.channels();
  const int64_t taps = count / depth;
  const bool ordered = weight.type.format == Format::kChannelsLast || taps == 1 || depth == 1;
  floats.resize(ordered ? count : 2 * count);
  float* given = &floats[floats.size() - count];
  Widen(weight.type.dtype, weight.data + filter * count * SizeOf(weight.type.dtype), count, given);
  for (int64_t c = 0; !ordered && c < depth; ++c) {
    for (int64_t tap = 0; tap < taps; ++tap) floats[tap * depth + c] = given[c * taps + tap];
  }
  floats.resize(count);
}

Step DirectStep(const FloatConvolution& convolution, int64_t samples, Threads threads) {
  const PanelShape shape = Panels();
  const int64_t groups = convolution.groups;
  const int64_t pixel_bytes = convolution.channels * kWordBytes;
  const PatchFinder finder(convolution.geometry, pixel_bytes, groups, std::byte{0});
  const int64_t words = finder.words();
  const int64_t filters = convolution.filters / groups;
  const int64_t group_weights = RoundUp(filters, shape.lanes) * words;
  const int64_t most =
      std::min(MostPatches(finder, groups * group_weights * kWordBytes, shape.block_patches),
               RoundUp(samples * finder.sample_patches(), shape.block_patches));
  const int64_t scratch = finder.ScratchBytes(most);

  const auto pack = [=](const Tensor& weight, float* packed) {
    std::vector<float> floats;
    for (int64_t f = 0; f < convolution.filters; ++f) {
      ReadFilter(weight, f, floats);
      const auto [start, step] = shape.Place(filters, words, f % filters);
      for (int64_t i = 0; i < words; ++i)
        packed[f / filters * group_weights + start + i * step] = floats[i];
    }
  };
  const auto run = [=](const StepArguments& arguments) {
    const Epilogue whole = convolution.EpilogueOf(arguments);
    const int64_t pixels = arguments.rows * finder.sample_patches();
    const double cost = CostOf(pixels, convolution.filters * words);
    const Tiling tiling(pixels, most, shape.block_patches, DivideUp(filters, shape.filters),
                        threads.For(cost));
    tiling.Run(
        threads, cost,
        [&](int64_t pixel, int64_t count, int64_t panel, int64_t panels, int thread) {
          Patches patches = finder.Find(arguments.inputs[0], arguments.rows, pixel, count,
                                        arguments.scratch + thread * scratch);
          const int64_t first = panel * shape.filters;
          const int64_t some = std::min(panels * shape.filters, filters - first);
          for (int64_t group = 0; group < groups; ++group, patches.offset += pixel_bytes / groups) {
            const Epilogue epilogue = whole.At(pixel, group * filters + first);
            Multiply(patches,
                     convolution.WeightsOf(arguments) + group * group_weights + first * words, some,
                     epilogue);
            if (some < filters) convolution.Activate(epilogue, count, some);
          }
          if (some == filters) convolution.Activate(whole.At(pixel, 0), count, convolution.filters);
        });
  };
  return {run, threads.limit * scratch,
          convolution.PackingOf("direct", groups * group_weights, pack)};
}

Step DepthwiseStep(const FloatConvolution& convolution, Threads threads) {
  const int64_t channels = convolution.channels;
  const auto pack = [=](const Tensor& weight, float* packed) {
    std::vector<float> floats;
    for (int64_t c = 0; c < channels; ++c) {
      ReadFilter(weight, c, floats);
      for (int64_t tap = 0; tap < convolution.taps(); ++tap)
        packed[tap * channels + c] = floats[tap];
    }
  };
  const auto run = [=](const StepArguments& arguments) {
    const Axis& height = convolution.geometry.height;
    const Axis& width = convolution.geometry.width;
    const Epilogue whole = convolution.EpilogueOf(arguments);
    const double cost = static_cast<double>(width.positions) * channels * convolution.taps();
    threads.Split(arguments.rows * height.positions, cost, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin; line < end; ++line) {
        const float* image = arguments.input_as<float>() +
                             line / height.positions * height.image * width.image * channels;
        const Epilogue epilogue = whole.At(line * width.positions, 0);
        ConvolveRow(convolution.geometry, channels, image, line % height.positions,
                    convolution.WeightsOf(arguments), epilogue);
        convolution.Activate(epilogue, width.positions, channels);
      }
    });
  };
  return {run, 0, convolution.PackingOf("depthwise", convolution.taps() * channels, pack)};
}

}  // namespace convserve::cpu
