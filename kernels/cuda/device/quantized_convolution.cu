#include "kernels/cuda/device/convolution.cuh"
#include "kernels/cuda/device/vector.cuh"

namespace convserve::cuda {
namespace {

constexpr uint32_t kEachByte = 0x01010101;

// What both kernels read and write. Sums are unsigned where they may wrap.
struct Operands {
  const int8_t* from;
  const int8_t* weight;
  const QuantizedFilter* filters;
  std::byte* to;
  Quantization quantization;

  // Flipping the top bit takes 128 from a uint8, which makes it an int8.
  __device__ uint8_t flip() const { return quantization.from_dtype == DType::kUInt8 ? 0x80 : 0; }
  __device__ uint8_t border() const { return quantization.from_zero_point; }

  __device__ void Finish(int64_t index, QuantizedFilter filter, uint32_t products,
                         uint32_t inputs) const {
    const auto sum = static_cast<int32_t>(products - filter.zero_point * inputs + filter.offset);
    const Rounding rounding = quantization.rounding;
    const int32_t zero_point = quantization.to_zero_point;
    if (quantization.to_dtype == DType::kInt32) {
      reinterpret_cast<int32_t*>(to)[index] = sum + filter.bias;
    } else if (quantization.to_dtype == DType::kInt8) {
      reinterpret_cast<int8_t*>(to)[index] =
          Requantize<int8_t>(sum, filter.bias, filter.multiplier, rounding, zero_point);
    } else {
      reinterpret_cast<uint8_t*>(to)[index] =
          Requantize<uint8_t>(sum, filter.bias, filter.multiplier, rounding, zero_point);
    }
  }
};

template <typename Index>
struct QuantizedDirect {
  Windows<Index> windows;
  Operands operands;

  __device__ void operator()(Index index) const {
    uint32_t products = 0;
    uint32_t inputs = 0;
    const auto border = static_cast<int8_t>(operands.border());
    const Index channel =
        windows.ForEachTerm(index, operands.from, border, operands.weight, [&](int8_t x, int8_t w) {
          const auto shifted = static_cast<int8_t>(x ^ operands.flip());
          products += shifted * w;
          inputs += shifted;
        });
    operands.Finish(index, operands.filters[channel], products, inputs);
  }
};

// A block makes kTile pixels by kTile filters of one group, and a thread kShare by kShare of those.
// Each round, every thread fetches one vector of a window and one of a filter to shared memory.
constexpr int kTile = 64;
constexpr int kShare = 4;
constexpr int kSpacing = kTile / kShare;
constexpr int kSlots = kThreads / kTile;
static_assert(kSpacing * kSpacing == kThreads);

__device__ int32_t Dot(int4 a, int4 b, int32_t sum) {
  return __dp4a(a.x, b.x, __dp4a(a.y, b.y, __dp4a(a.z, b.z, __dp4a(a.w, b.w, sum))));
}

__device__ int4 Repeated(uint8_t byte) {
  const auto word = static_cast<int32_t>(byte * kEachByte);
  return {word, word, word, word};
}

template <typename Index>
struct QuantizedTiles {
  // Two vectors more in each row spread the slots over the banks.
  using Tile = int4[kSlots][kTile + 2];

  Windows<Index> windows;
  Operands operands;
  Index pixels;
  Divisor<Index> depth;
  Divisor<Index> filter_tiles;

  __device__ int4 FetchInput(const typename Windows<Index>::Place& place, Index term) const {
    const auto [tap, channel] = depth.Divide(term);
    const auto [i, j] = windows.across.kernel.Divide(tap);
    const Index start = windows.TapStart(place, i, j);
    const int4 x = start < 0 ? Repeated(operands.border())
                             : *reinterpret_cast<const int4*>(operands.from + start + channel);
    const int32_t flip = Repeated(operands.flip()).x;
    return {x.x ^ flip, x.y ^ flip, x.z ^ flip, x.w ^ flip};
  }

  __device__ static void Multiply(const Tile& inputs, const Tile& weights,
                                  int32_t (&products)[kShare][kShare]) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
#pragma unroll
      for (int p = 0; p < kShare; ++p) {
        const int4 x = inputs[slot][p * kSpacing + threadIdx.x / kSpacing];
#pragma unroll
        for (int f = 0; f < kShare; ++f) {
          const int4 w = weights[slot][f * kSpacing + threadIdx.x % kSpacing];
          products[p][f] = Dot(x, w, products[p][f]);
        }
      }
    }
  }

  __device__ void operator()() const {
    __shared__ Tile inputs;
    __shared__ Tile weights;
    __shared__ uint32_t input_sums[kSlots][kTile];

    const auto [run, filter_tile] = filter_tiles.Divide(blockIdx.x);
    const auto [pixel_tile, group] = windows.groups.Divide(run);
    const Index filters = windows.filters.value();
    const Index first_pixel = pixel_tile * kTile;
    const Index first_channel = group * filters + filter_tile * kTile;
    const Index pixels_left = pixels - first_pixel;
    const Index filters_left = filters - filter_tile * kTile;

    const int row = threadIdx.x / kSlots;
    const int slot = threadIdx.x % kSlots;
    const auto place = windows.PlaceOf(first_pixel + row, group);
    int32_t products[kShare][kShare] = {};
    int32_t input_sum = 0;
    for (Index round = 0; round < windows.terms(); round += kSlots * kVectorBytes) {
      const Index term = round + slot * kVectorBytes;
      int4 x = {};
      int4 w = {};
      if (term < windows.terms() && row < pixels_left) x = FetchInput(place, term);
      if (term < windows.terms() && row < filters_left) {
        const Index start = (first_channel + row) * windows.terms() + term;
        w = *reinterpret_cast<const int4*>(operands.weight + start);
      }
      input_sum = Dot(x, Repeated(1), input_sum);
      __syncthreads();  // The last round has been read.
      inputs[slot][row] = x;
      weights[slot][row] = w;
      input_sums[slot][row] = input_sum;
      __syncthreads();
      Multiply(inputs, weights, products);
    }

#pragma unroll
    for (int p = 0; p < kShare; ++p) {
      const int pixel = p * kSpacing + threadIdx.x / kSpacing;
      uint32_t total = 0;
      for (const auto& sums : input_sums) total += sums[pixel];
#pragma unroll
      for (int f = 0; f < kShare; ++f) {
        const int filter = f * kSpacing + threadIdx.x % kSpacing;
        if (pixel >= pixels_left || filter >= filters_left) continue;
        const Index channel = first_channel + filter;
        operands.Finish((first_pixel + pixel) * windows.groups.value() * filters + channel,
                        operands.filters[channel], products[p][f], total);
      }
    }
  }
};

}  // namespace

void LaunchQuantizedConvolution(Queue queue, const ConvolutionShape& shape,
                                const Quantization& quantization, const std::byte* from,
                                const int8_t* weight, const QuantizedFilter* filters,
                                std::byte* to) {
  const Operands operands{As<int8_t>(from), weight, filters, to, quantization};
  WithIndexFor(queue, shape, [&]<typename Index>(Index) {
    const Windows<Index> windows(shape);
    if (shape.depth % kVectorBytes != 0) {
      return LaunchEach(queue, OutputCount(shape), QuantizedDirect<Index>{windows, operands});
    }
    const int64_t pixels = OutputPixels(shape);
    const int64_t filter_tiles = CountOf(shape.filters, kTile);
    LaunchBlocks(queue, CountOf(pixels, kTile) * shape.groups * filter_tiles,
                 QuantizedTiles<Index>{windows, operands, static_cast<Index>(pixels),
                                       Divisor<Index>(shape.depth), Divisor<Index>(filter_tiles)});
  });
}

}  // namespace convserve::cuda
