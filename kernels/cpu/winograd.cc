// A 3 x 3 convolution with fewer products: 36 in place of 144 for each tile of 4 x 4 outputs, or 16
// in place of 36 for 2 x 2. Inputs and filters are transformed to values at some points, each point
// is a matrix product of its own, and the results are transformed back. docs/models.md has its
// accuracy.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/float_convolution.h"
#include "kernels/cpu/tiling.h"

namespace convserve::cpu {
namespace {

constexpr int kMostPoints = 36;

// What the three taps of an axis give at each point. The last point is infinity.
std::vector<std::array<double, 3>> FilterTransform(int m) {
  const std::vector<double> points =
      m == 2 ? std::vector<double>{0, 1, -1}
             : std::vector<double>{0, kNearPoint, -kNearPoint, kFarPoint, -kFarPoint};
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double scale = m == 2 && point == 0 ? -1 : 1;  // The input's transform has this point negated.
    for (const double other : points) scale /= other == point ? 1 : point - other;
    rows.push_back({scale, scale * point, scale * point * point});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

Extent TilesOf(const Geometry& geometry, int m) {
  return {DivideUp(geometry.height.positions, m), DivideUp(geometry.width.positions, m)};
}

class Winograd {
 public:
  Winograd(const FloatConvolution& convolution, int64_t samples)
      : convolution_(convolution),
        m_(WinogradTile(convolution)),
        points_(int64_t{m_ + 2} * (m_ + 2)),
        tiles_(TilesOf(convolution.geometry, m_)) {
    // The transformed inputs are read once for each panel, and the weights once for each chunk.
    const int64_t block = shape_.block_patches;
    const int64_t fitting = (256 << 10) / (points_ * convolution.channels * kWordBytes);
    most_ = std::min(std::clamp(fitting / block, int64_t{5}, int64_t{6}) * block,
                     RoundUp(samples * sample_tiles(), block));
  }

  int64_t weights() const {
    return RoundUp(convolution_.filters, shape_.lanes) * points_ * convolution_.channels;
  }
  int64_t scratch_bytes() const {
    const int64_t floats = points_ * (InputStride() + SumStride()) + convolution_.channels;
    return RoundUp(floats * kWordBytes, kAlignment);
  }

  // Each panel is [point][channel][filter].
  void Pack(const Tensor& weight, float* packed) const {
    const int64_t channels = convolution_.channels;
    const auto transform = FilterTransform(m_);
    std::vector<float> filter;
    std::vector<double> half(3 * channels);
    for (int64_t f = 0; f < convolution_.filters; ++f) {
      ReadFilter(weight, f, filter);
      auto [at, step] = shape_.Place(convolution_.filters, points_ * channels, f);
      for (const auto& down : transform) {
        for (int64_t i = 0; i < 3 * channels; ++i) {
          half[i] = down[0] * filter[i] + down[1] * filter[3 * channels + i] +
                    down[2] * filter[6 * channels + i];
        }
        for (const auto& across : transform) {
          for (int64_t c = 0; c < channels; ++c, at += step) {
            packed[at] = across[0] * half[c] + across[1] * half[channels + c] +
                         across[2] * half[2 * channels + c];
          }
        }
      }
    }
  }

  void Run(const StepArguments& arguments, Threads threads) const {
    const int64_t tiles = arguments.rows * sample_tiles();
    const double cost = CostOf(tiles, weights());
    const Tiling tiling(tiles, most_, shape_.block_patches,
                        DivideUp(convolution_.filters, shape_.filters), threads.For(cost));
    tiling.Run(
        threads, cost, [&](int64_t tile, int64_t count, int64_t panel, int64_t panels, int thread) {
          auto* inputs = reinterpret_cast<float*>(arguments.scratch + thread * scratch_bytes());
          SpreadTiles(arguments, tile, count, inputs);
          const int64_t first = panel * shape_.filters;
          const int64_t last = std::min(first + panels * shape_.filters, convolution_.filters);
          MultiplyTiles(arguments, tile, count, first, last, inputs);
        });
  }

 private:
  struct Place {
    int64_t sample;
    int64_t y;
    int64_t x;
  };

  int64_t sample_tiles() const { return tiles_.height * tiles_.width; }
  // From one point to the next. The extra line keeps a tile's points in different sets of the
  // cache.
  int64_t InputStride() const { return RoundUp(most_ * convolution_.channels, 32) + 16; }
  int64_t SumStride() const { return most_ * shape_.filters + 16; }

  // Of the tile's first output.
  Place PlaceOf(int64_t tile) const {
    return {tile / sample_tiles(), tile % sample_tiles() / tiles_.width * m_,
            tile % tiles_.width * m_};
  }

  void SpreadTiles(const StepArguments& arguments, int64_t first, int64_t count,
                   float* inputs) const {
    const auto [height, width] = convolution_.geometry;
    const int64_t channels = convolution_.channels;
    float* border = inputs + points_ * (InputStride() + SumStride());
    std::fill_n(border, channels, 0.0F);
    std::array<const float*, kMostPoints> pixels;
    for (int64_t i = 0; i < count; ++i) {
      const auto [sample, top, left] = PlaceOf(first + i);
      const float** pixel = pixels.data();
      for (int64_t y = height.Start(top); y < height.Start(top) + m_ + 2; ++y) {
        for (int64_t x = width.Start(left); x < width.Start(left) + m_ + 2; ++x) {
          const bool inside = y >= 0 && y < height.image && x >= 0 && x < width.image;
          *pixel++ = inside ? arguments.input_as<float>() +
                                  ((sample * height.image + y) * width.image + x) * channels
                            : border;
        }
      }
      TransformInput(m_, pixels.data(), channels, inputs + i * channels, InputStride());
    }
  }

  void MultiplyTiles(const StepArguments& arguments, int64_t first_tile, int64_t count,
                     int64_t first_filter, int64_t last_filter, float* inputs) const {
    const auto [height, width] = convolution_.geometry;
    const int64_t channels = convolution_.channels;
    const Epilogue whole = convolution_.EpilogueOf(arguments);
    float* sums = inputs + points_ * InputStride();
    absl::InlinedVector<const std::byte*, 64> rows;
    absl::InlinedVector<std::pair<int64_t, Extent>, 64>
        outputs;  // each tile's first pixel, and size
    for (int64_t i = 0; i < count; ++i) {
      rows.push_back(reinterpret_cast<const std::byte*>(inputs + i * channels));
      const auto [sample, y, x] = PlaceOf(first_tile + i);
      outputs.emplace_back((sample * height.positions + y) * width.positions + x,
                           Extent{std::min<int64_t>(m_, height.positions - y),
                                  std::min<int64_t>(m_, width.positions - x)});
    }
    for (int64_t filter = first_filter; filter < last_filter; filter += shape_.filters) {
      const int64_t some = std::min(shape_.filters, last_filter - filter);
      const float* panel = convolution_.WeightsOf(arguments) + filter * points_ * channels;
      for (int64_t point = 0; point < points_; ++point) {
        MultiplyOnePanel({rows.data(), count, 1, channels, point * InputStride() * kWordBytes},
                         panel + point * channels * RoundUp(some, shape_.lanes), some,
                         sums + point * SumStride());
      }
      for (int64_t i = 0; const auto& [pixel, size] : outputs) {
        TransformOutput(m_, sums + i++ * shape_.filters, SumStride(), some, size, width.positions,
                        whole.At(pixel, filter));
      }
    }
    for (const auto& [pixel, size] : outputs) {
      for (int64_t y = 0; y < size.height; ++y) {
        convolution_.Activate(whole.At(pixel + y * width.positions, first_filter), size.width,
                              last_filter - first_filter);
      }
    }
  }

  const FloatConvolution convolution_;
  const PanelShape shape_ = Panels();
  const int m_;
  const int64_t points_;
  const Extent tiles_;
  int64_t most_;  // tiles at once
};

}  // namespace

int WinogradTile(const FloatConvolution& convolution) {
  constexpr int64_t kLeastChannels = 16;
  // With fewer, reading the larger weights takes longer than the products that they save.
  constexpr int64_t kLeastTiles = 12;
  const auto plain = [](const Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (convolution.groups != 1 || !plain(convolution.geometry.height) ||
      !plain(convolution.geometry.width) ||
      std::min(convolution.channels, convolution.filters) < kLeastChannels) {
    return 0;
  }
  for (const int m : {4, 2}) {
    const Extent tiles = TilesOf(convolution.geometry, m);
    if (tiles.height * tiles.width >= kLeastTiles) return m;
  }
  return 0;
}

Step WinogradStep(const FloatConvolution& convolution, int64_t samples, Threads threads) {
  const Winograd winograd(convolution, samples);
  return {[=](const StepArguments& arguments) { winograd.Run(arguments, threads); },
          threads.limit * winograd.scratch_bytes(),
          convolution.PackingOf("Winograd", winograd.weights(),
                                std::bind_front(&Winograd::Pack, winograd))};
}

}  // namespace convserve::cpu
