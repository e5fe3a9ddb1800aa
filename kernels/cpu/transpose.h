#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/tensor/dtype.h"

namespace convserve::cpu {

// Part of a row-major matrix, and where its transpose goes. Strides are in elements.
struct Transposition {
  const std::byte* from;
  int64_t from_stride;
  std::byte* to;
  int64_t to_stride;
  int64_t rows;
  int64_t columns;
};

void Transpose(DType dtype, const Transposition& part);

}  // namespace convserve::cpu
