#include "kernels/cuda/device/gather.cuh"
#include "kernels/cuda/device/index.cuh"

namespace convserve::cuda {
namespace {

template <typename Index>
struct Columns {
  Path<Index> down;
  Path<Index> across;

  // The output is [plane, i, j, line, column]: tap (i, j) of the window at (line, column).
  struct Cursor {
    Index plane;
    Index i;
    Index j;
    Index line;
    Index column;
    Index row_start;  // in the input, or -1 in the border
  };

  __device__ Index RowStart(const Cursor& at) const {
    const Index y = down.At(at.line, at.i);
    return down.Holds(y) ? (at.plane * down.image + y) * across.image : -1;
  }

  __device__ Cursor Seek(Index index) const {
    const auto [run, column] = across.positions.Divide(index);
    const auto [row, line] = down.positions.Divide(run);
    const auto [kernel_row, j] = across.kernel.Divide(row);
    const auto [plane, i] = down.kernel.Divide(kernel_row);
    Cursor at{plane, i, j, line, column};
    at.row_start = RowStart(at);
    return at;
  }

  __device__ Index Next(Cursor& at) const {
    const Index x = across.At(at.column, at.j);
    const Index offset = at.row_start >= 0 && across.Holds(x) ? at.row_start + x : -1;
    if (Wraps(at.column, across.positions)) {
      if (Wraps(at.line, down.positions) && Wraps(at.j, across.kernel) &&
          Wraps(at.i, down.kernel)) {
        ++at.plane;
      }
      at.row_start = RowStart(at);
    }
    return offset;
  }
};

// A thread collects one pixel's terms, so the sum needs no atomics and has a fixed order.
template <typename T, typename Index>
struct Overlap {
  const T* from;
  T* to;
  Path<Index> down;
  Path<Index> across;
  Divisor<Index> height;
  Divisor<Index> width;

  // The position whose `tap` reads the image at `at`, or -1.
  __device__ static Index Reader(const Path<Index>& path, Index at, Index tap) {
    const Index distance = at - path.At(0, tap);
    if (distance < 0) return -1;
    const auto [position, rest] = path.stride.Divide(distance);
    return rest == 0 && position < path.positions.value() ? position : -1;
  }

  __device__ void operator()(Index index) const {
    const auto [image_row, x] = width.Divide(index);
    const auto [plane, y] = height.Divide(image_row);
    float sum = 0;
    for (Index i = 0; i < down.kernel.value(); ++i) {
      const Index line = Reader(down, y, i);
      if (line < 0) continue;
      for (Index j = 0; j < across.kernel.value(); ++j) {
        const Index column = Reader(across, x, j);
        if (column < 0) continue;
        const Index row = (plane * down.kernel.value() + i) * across.kernel.value() + j;
        const Index run = row * down.positions.value() + line;
        sum += ToFloat(from[run * across.positions.value() + column]);
      }
    }
    to[index] = Convert<T>(sum);
  }
};

Planes PlanesOf(int64_t count, const Geometry& geometry) {
  const auto& [height, width] = geometry;
  return {count, height.image * width.image,
          height.kernel * width.kernel * height.positions * width.positions};
}

template <typename T, typename Launcher>
void WithIndexFor(Queue queue, const Planes& planes, const Geometry& geometry,
                  const Launcher& launch) {
  WithIndex(queue, {planes.Reach<T>(), geometry.height.padded(), geometry.width.padded()}, launch);
}

}  // namespace

void LaunchUnfold(Queue queue, int64_t planes, const Geometry& geometry, DType dtype,
                  const std::byte* from, std::byte* to) {
  const Planes shape = PlanesOf(planes, geometry);
  VisitBits(dtype, [&]<typename T>(std::type_identity<T>) {
    WithIndexFor<T>(queue, shape, geometry, [&]<typename Index>(Index) {
      const Columns<Index> source{Path<Index>(geometry.height), Path<Index>(geometry.width)};
      LaunchGather(queue, shape, source, As<T>(from), T{0}, As<T>(to));
    });
  });
}

void LaunchFold(Queue queue, int64_t planes, const Geometry& geometry, DType dtype,
                const std::byte* from, std::byte* to) {
  const Planes shape = PlanesOf(planes, geometry);
  VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    WithIndexFor<T>(queue, shape, geometry, [&]<typename Index>(Index) {
      LaunchEach(
          queue, planes * shape.input,
          Overlap<T, Index>{As<T>(from), As<T>(to), Path<Index>(geometry.height),
                            Path<Index>(geometry.width), Divisor<Index>(geometry.height.image),
                            Divisor<Index>(geometry.width.image)});
    });
  });
}

}  // namespace convserve::cuda
