#include <cstdlib>

#include "kernels/cuda/device/gather.cuh"
#include "kernels/cuda/device/index.cuh"

namespace convserve::cuda {
namespace {

template <typename Index>
struct Surround {
  PadMode mode;
  Index height;
  Index width;
  Index top;
  Index left;
  Divisor<Index> output_height;
  Divisor<Index> output_width;
  Divisor<Index> depth;

  struct Cursor {
    Index plane;
    Index y;
    Index x;
    Index channel;
    Index source_y;
  };

  __device__ Cursor Seek(Index index) const {
    const auto [pixel, channel] = depth.Divide(index);
    const auto [row, x] = output_width.Divide(pixel);
    const auto [plane, y] = output_height.Divide(row);
    return {plane, y, x, channel, PadSource(mode, y - top, height)};
  }

  __device__ Index Next(Cursor& at) const {
    const Index source_x = PadSource(mode, at.x - left, width);
    Index offset = -1;
    if (at.source_y >= 0 && source_x >= 0) {
      offset = ((at.plane * height + at.source_y) * width + source_x) * depth.value() + at.channel;
    }
    if (Wraps(at.channel, depth) && Wraps(at.x, output_width)) {
      if (Wraps(at.y, output_height)) ++at.plane;
      at.source_y = PadSource(mode, at.y - top, height);
    }
    return offset;
  }
};

// `depth` counts elements of T.
template <typename T>
void LaunchAs(Queue queue, const Border& border, int64_t depth, T constant, const std::byte* from,
              std::byte* to) {
  const Sides& sides = border.sides;
  const Extent input = border.input;
  const Extent output{input.height + sides.top + sides.bottom,
                      input.width + sides.left + sides.right};
  const Planes planes{border.planes, input.height * input.width * depth,
                      output.height * output.width * depth};
  WithIndex(queue, {planes.Reach<T>(), std::abs(sides.top), std::abs(sides.left)},
            [&]<typename Index>(Index) {
              const Surround<Index> source{border.mode,
                                           static_cast<Index>(input.height),
                                           static_cast<Index>(input.width),
                                           static_cast<Index>(sides.top),
                                           static_cast<Index>(sides.left),
                                           Divisor<Index>(output.height),
                                           Divisor<Index>(output.width),
                                           Divisor<Index>(depth)};
              LaunchGather(queue, planes, source, As<T>(from), constant, As<T>(to));
            });
}

}  // namespace

void LaunchPad(Queue queue, const Border& border, DType dtype, const std::byte* from,
               std::byte* to) {
  VisitBits(dtype, [&]<typename T>(std::type_identity<T>) {
    const auto constant = static_cast<T>(border.value_bits);
    if (border.depth % kLanesOf<T> != 0) {
      return LaunchAs(queue, border, border.depth, constant, from, to);
    }
    // Pixels of whole vectors move as vectors.
    Vector<T> constants;
    for (T& lane : constants.lanes) lane = constant;
    LaunchAs(queue, border, border.depth / kLanesOf<T>, BitCast<uint4>(constants), from, to);
  });
}

}  // namespace convserve::cuda
