#include "kernels/cuda/device/activated.cuh"
#include "kernels/cuda/device/index.cuh"

namespace convserve::cuda {
namespace {

// The outputs along a line that one thread computes, so that it reads each weight once for all.
constexpr int kStrip = 4;

// Neighbouring threads take neighbouring channels, so a warp reads and writes whole lines of
// memory.
template <typename T, int kLanes>
struct Depthwise {
  ActivationFunction function;
  Path<int32_t> down;
  Path<int32_t> across;
  Divisor<int32_t> vectors;  // in a pixel
  Divisor<int32_t> strips;   // in a line
  const T* from;
  const T* weight;
  const float* bias;
  const T* residual;
  T* to;

  using Sums = Vector<float, kLanes>;

  // The border is multiplied like any other zero.
  __device__ void Sum(const T* image, const T* taps, int line, int first, int count,
                      Sums (&sums)[kStrip]) const {
    const int channels = vectors.value() * kLanes;
    for (int i = 0; i < down.kernel.value(); ++i) {
      const int y = down.At(line, i);
      for (int j = 0; j < across.kernel.value(); ++j, taps += channels) {
        const Sums w = Converted<float>(Load<kLanes>(taps));
#pragma unroll
        for (int k = 0; k < kStrip; ++k) {
          const int x = k < count ? across.At(first + k, j) : -1;
          Vector<T, kLanes> pixel{};
          if (down.Holds(y) && across.Holds(x)) {
            pixel = Load<kLanes>(image + (y * across.image + x) * channels);
          }
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) {
            sums[k].lanes[lane] += ToFloat(pixel.lanes[lane]) * w.lanes[lane];
          }
        }
      }
    }
  }

  __device__ void operator()(int32_t index) const {
    const auto [place, vector] = vectors.Divide(index);
    const auto [row, strip] = strips.Divide(place);
    const auto [sample, line] = down.positions.Divide(row);
    const int channels = vectors.value() * kLanes;
    const int channel = vector * kLanes;
    const int first = strip * kStrip;
    const int left = across.positions.value() - first;
    const int count = left < kStrip ? left : kStrip;

    Sums sums[kStrip] = {};
    Sum(from + sample * down.image * across.image * channels + channel, weight + channel, line,
        first, count, sums);

    const Sums shift = Load<kLanes>(bias + channel);
    int at = (row * across.positions.value() + first) * channels + channel;
    // Not unrolled, since each turn holds every formula. Moving the sums up keeps them in
    // registers.
#pragma unroll 1
    for (int k = 0; k < count; ++k, at += channels) {
      Sums more{};
      if (residual != nullptr) more = Converted<float>(Load<kLanes>(residual + at));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        more.lanes[lane] += sums[0].lanes[lane] + shift.lanes[lane];
      }
      Store(Activated<T>(function, more), to + at);
#pragma unroll
      for (int next = 1; next < kStrip; ++next) sums[next - 1] = sums[next];
    }
  }
};

}  // namespace

void LaunchDepthwise(Queue queue, const ConvolutionShape& shape, const ActivationFunction& function,
                     DType dtype, const std::byte* from, const std::byte* weight, const float* bias,
                     const std::byte* residual, std::byte* to) {
  const Geometry& geometry = shape.geometry;
  const int64_t strips = CountOf(geometry.width.positions, kStrip);
  VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    WithLanes<T>({shape.groups}, [&]<typename Lanes>(Lanes) {
      const int64_t vectors = shape.groups / Lanes::value;
      const Path<int32_t> down(geometry.height);
      const Path<int32_t> across(geometry.width);
      const Divisor<int32_t> in_pixel(vectors);
      const Divisor<int32_t> in_line(strips);
      LaunchEach(queue, shape.samples * geometry.height.positions * strips * vectors,
                 Depthwise<T, Lanes::value>{function, down, across, in_pixel, in_line, As<T>(from),
                                            As<T>(weight), bias, As<T>(residual), As<T>(to)});
    });
  });
}

}  // namespace convserve::cuda
