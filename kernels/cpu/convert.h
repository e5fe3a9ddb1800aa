#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/tensor/dtype.h"

namespace convserve::cpu {

// `Convert` over arrays, to and from float32, with the best instructions that this CPU has.
void Widen(DType dtype, const std::byte* from, int64_t count, float* to);
void Narrow(const float* from, int64_t count, DType dtype, std::byte* to);

}  // namespace convserve::cpu
