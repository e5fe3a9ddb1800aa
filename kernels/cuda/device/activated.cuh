#pragma once

#include "kernels/cuda/device/real.cuh"
#include "kernels/cuda/device/vector.cuh"

namespace convserve::cuda {

// The formula is chosen inside the kernel, once for each vector and alike in every thread. That
// keeps the kernels few.
template <typename To, int kLanes>
__device__ Vector<To, kLanes> Activated(const ActivationFunction& function,
                                        const Vector<float, kLanes>& x) {
  Vector<To, kLanes> y{};
  VisitFormula(function, [&](auto formula) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      y.lanes[lane] = Convert<To>(formula.Value(x.lanes[lane]));
    }
  });
  return y;
}

}  // namespace convserve::cuda
