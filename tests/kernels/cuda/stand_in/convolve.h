#pragma once

#include <cstdint>
#include <vector>

#include "tests/kernels/cuda/stand_in/machine.h"

namespace convserve::stand_in {

// Each has the height's number, and then the width's.
struct Sliding {
  std::vector<int64_t> stride;
  std::vector<int64_t> dilation;
  std::vector<int64_t> before;
};

// The sums of an output of this shape. The border is multiplied like any other zero.
std::vector<float> Convolve(const Operand& x, const Operand& w, const Sliding& sliding,
                            const std::vector<int64_t>& output);

}  // namespace convserve::stand_in
