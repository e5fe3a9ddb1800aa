#include "kernels/cuda/device/gather.cuh"
#include "kernels/cuda/device/index.cuh"

namespace convserve::cuda {
namespace {

constexpr int kSide = 64;

// A block moves one tile through shared memory, so that it both reads and writes along rows.
template <typename T>
struct Transpose {
  // A word more in each row spreads a column over the banks.
  using Tile = T[kSide][kSide + 4 / sizeof(T)];

  const T* from;
  T* to;
  int64_t rows;
  int64_t columns;
  Divisor<int32_t> tiles_down;
  Divisor<int32_t> tiles_across;

  template <int kLanes>
  __device__ void Fill(Tile& tile, const T* corner, int64_t height, int64_t width) const {
#pragma unroll 4
    for (int pass = 0; pass < kSide * kSide / (kThreads * kLanes); ++pass) {
      const uint32_t at = (pass * kThreads + threadIdx.x) * kLanes;
      const uint32_t row = at / kSide;
      const uint32_t column = at % kSide;
      if (row >= height || column >= width) continue;
      const auto vector = Load<kLanes>(corner + row * columns + column);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) tile[row][column + lane] = vector.lanes[lane];
    }
  }

  template <int kLanes>
  __device__ void Drain(const Tile& tile, T* corner, int64_t height, int64_t width) const {
#pragma unroll 4
    for (int pass = 0; pass < kSide * kSide / (kThreads * kLanes); ++pass) {
      const uint32_t at = (pass * kThreads + threadIdx.x) * kLanes;
      const uint32_t column = at / kSide;
      const uint32_t row = at % kSide;
      if (row >= height || column >= width) continue;
      Vector<T, kLanes> vector;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) vector.lanes[lane] = tile[row + lane][column];
      Store(vector, corner + column * rows + row);
    }
  }

  __device__ void operator()() const {
    __shared__ Tile tile;
    const auto [band, across] = tiles_across.Divide(blockIdx.x);
    const auto [matrix, down] = tiles_down.Divide(band);
    const int64_t row = int64_t{down} * kSide;
    const int64_t column = int64_t{across} * kSide;

    // Rows start on a vector only if each holds whole vectors.
    const T* source = from + (matrix * rows + row) * columns + column;
    if (columns % kLanesOf<T> == 0) {
      Fill<kLanesOf<T>>(tile, source, rows - row, columns - column);
    } else {
      Fill<1>(tile, source, rows - row, columns - column);
    }
    __syncthreads();
    T* target = to + (matrix * columns + column) * rows + row;
    if (rows % kLanesOf<T> == 0) {
      Drain<kLanesOf<T>>(tile, target, rows - row, columns - column);
    } else {
      Drain<1>(tile, target, rows - row, columns - column);
    }
  }
};

// Each sample is one plane of a gather.
template <typename Index>
struct Regroup {
  Index depth;
  Index pixel_stride;
  Index channel_stride;
  Divisor<Index> pixels;
  Divisor<Index> groups;
  Divisor<Index> padded_depth;

  explicit Regroup(const ChannelPadding& shape)
      : depth(shape.depth),
        pixel_stride(shape.from_channels_last ? shape.groups * shape.depth : 1),
        channel_stride(shape.from_channels_last ? 1 : shape.pixels),
        pixels(shape.pixels),
        groups(shape.groups),
        padded_depth(shape.padded_depth) {}

  struct Cursor {
    Index plane;
    Index pixel;
    Index group;
    Index channel;
  };

  __device__ Cursor Seek(Index index) const {
    const auto [run, channel] = padded_depth.Divide(index);
    const auto [place, group] = groups.Divide(run);
    const auto [sample, pixel] = pixels.Divide(place);
    return {sample, pixel, group, channel};
  }

  __device__ Index Next(Cursor& at) const {
    Index offset = -1;
    if (at.channel < depth) {
      offset = at.plane * (pixels.value() * groups.value() * depth) + at.pixel * pixel_stride +
               (at.group * depth + at.channel) * channel_stride;
    }
    if (Wraps(at.channel, padded_depth) && Wraps(at.group, groups) && Wraps(at.pixel, pixels)) {
      ++at.plane;
    }
    return offset;
  }
};

template <typename T, typename Index>
struct LookUp {
  static constexpr int kLanes = kLanesOf<T>;
  Regroup<Index> source;
  const uint8_t* from;
  const T* table;
  T* to;

  __device__ void operator()(Slice<kLanes> slice) const {
    auto cursor = source.Seek(slice.first);
    Vector<T> vector{};
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index levels = cursor.channel * 256;
      const Index offset = source.Next(cursor);
      if (lane < slice.count && offset >= 0) vector.lanes[lane] = table[levels + from[offset]];
    }
    slice.Write(vector, to);
  }
};

Planes PlanesOf(const ChannelPadding& shape) {
  const int64_t places = shape.pixels * shape.groups;
  return {shape.samples, places * shape.depth, places * shape.padded_depth};
}

}  // namespace

void LaunchChannelPadding(Queue queue, const ChannelPadding& shape, DType dtype,
                          const std::byte* from, std::byte* to) {
  const Planes planes = PlanesOf(shape);
  VisitBits(dtype, [&]<typename T>(std::type_identity<T>) {
    WithIndex(queue, {planes.Reach<T>()}, [&]<typename Index>(Index) {
      LaunchGather(queue, planes, Regroup<Index>(shape), As<T>(from), T{0}, As<T>(to));
    });
  });
}

void LaunchLookup(Queue queue, const ChannelPadding& shape, const uint8_t* from, DType dtype,
                  const std::byte* table, std::byte* to) {
  const Planes planes = PlanesOf(shape);
  VisitFloat(dtype, [&]<typename Real>(std::type_identity<Real>) {
    using T = std::conditional_t<sizeof(Real) == 2, uint16_t, uint32_t>;
    WithIndex(queue, {planes.Reach<T>(), shape.padded_depth * 256}, [&]<typename Index>(Index) {
      LaunchSlices(queue, planes.count * planes.output,
                   LookUp<T, Index>{Regroup<Index>(shape), from, As<T>(table), As<T>(to)});
    });
  });
}

void LaunchTranspose(Queue queue, const Matrices& shape, DType dtype, const std::byte* from,
                     std::byte* to) {
  const auto [count, rows, columns] = shape;
  if (rows < kLeastTiledSide || columns < kLeastTiledSide) {
    return LaunchChannelPadding(queue, {count, columns, 1, rows, rows, false}, dtype, from, to);
  }
  const int64_t down = CountOf(rows, kSide);
  const int64_t across = CountOf(columns, kSide);
  VisitBits(dtype, [&]<typename T>(std::type_identity<T>) {
    LaunchBlocks(queue, shape.count * down * across,
                 Transpose<T>{As<T>(from), As<T>(to), shape.rows, shape.columns,
                              Divisor<int32_t>(down), Divisor<int32_t>(across)});
  });
}

}  // namespace convserve::cuda
