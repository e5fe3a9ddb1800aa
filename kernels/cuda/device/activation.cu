#include "kernels/cuda/device/activated.cuh"
#include "kernels/cuda/device/index.cuh"
#include "kernels/cuda/device/vector.cuh"
#include "kernels/tensor/element.h"

namespace convserve::cuda {
namespace {

template <typename To, typename From>
struct Activate {
  static constexpr int kLanes = kLanesOf<To>;
  ActivationFunction function;
  const From* from;
  const To* addend;
  To* to;

  __device__ void operator()(Slice<kLanes> slice) const {
    auto x = Converted<float>(slice.Read(from));
    if (addend != nullptr) {
      const auto more = slice.Read(addend);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) x.lanes[lane] += ToFloat(more.lanes[lane]);
    }
    slice.Write(Activated<To>(function, x), to);
  }
};

// It divides once for each vector, so a 32-bit form would save too little to be worth its code.
template <typename T>
struct ScaleAndShift {
  static constexpr int kLanes = kLanesOf<T>;
  ActivationFunction function;
  Divisor<int64_t> channels;
  Divisor<int64_t> inner;
  const T* from;
  const float* parameters;
  T* to;

  __device__ void operator()(Slice<kLanes> slice) const {
    auto x = Converted<float>(slice.Read(from));
    auto [run, place] = inner.Divide(slice.first);
    int64_t channel = channels.Divide(run).remainder;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      x.lanes[lane] = x.lanes[lane] * parameters[channel] + parameters[channels.value() + channel];
      if (Wraps(place, inner)) Wraps(channel, channels);
    }
    slice.Write(Activated<T>(function, x), to);
  }
};

template <typename T>
struct Differentiate {
  static constexpr int kLanes = kLanesOf<T>;
  ActivationFunction function;
  bool from_output;
  const T* grad;
  const T* at;
  T* to;

  __device__ void operator()(Slice<kLanes> slice) const {
    const auto g = slice.Read(grad);
    const auto x = slice.Read(at);
    Vector<T> y{};
    VisitFormula(function, [&](auto formula) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        y.lanes[lane] = Convert<T>(
            Backward(formula, from_output, ToFloat(g.lanes[lane]), ToFloat(x.lanes[lane])));
      }
    });
    slice.Write(y, to);
  }
};

}  // namespace

void LaunchActivation(Queue queue, const ActivationFunction& function, int64_t count,
                      DType from_dtype, const std::byte* from, const std::byte* addend,
                      DType to_dtype, std::byte* to) {
  VisitFloat(to_dtype, [&]<typename T>(std::type_identity<T>) {
    if (from_dtype == to_dtype) {
      LaunchSlices(queue, count, Activate<T, T>{function, As<T>(from), As<T>(addend), As<T>(to)});
    } else {
      LaunchSlices(queue, count,
                   Activate<T, float>{function, As<float>(from), As<T>(addend), As<T>(to)});
    }
  });
}

void LaunchAffine(Queue queue, const ActivationFunction& function, const Lines& shape, DType dtype,
                  const std::byte* from, const float* parameters, std::byte* to) {
  VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    LaunchSlices(
        queue, shape.outer * shape.size * shape.inner,
        ScaleAndShift<T>{function, Divisor<int64_t>(shape.size), Divisor<int64_t>(shape.inner),
                         As<T>(from), parameters, As<T>(to)});
  });
}

void LaunchActivationBackward(Queue queue, const ActivationFunction& function, bool from_output,
                              int64_t count, DType dtype, const std::byte* grad,
                              const std::byte* at, std::byte* to) {
  VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    LaunchSlices(queue, count,
                 Differentiate<T>{function, from_output, As<T>(grad), As<T>(at), As<T>(to)});
  });
}

}  // namespace convserve::cuda
