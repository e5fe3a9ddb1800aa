#pragma once

#include <vector>

#include "kernels/ops/loops.h"
#include "kernels/ops/signature.h"

namespace convserve {

// A copy of a tensor of any dtype and format that is transposed, sliced, reversed or repeated.
struct Strided {
  static constexpr int64_t kNone = -1;
  static constexpr int64_t kWhole = -1;

  // One axis of the output.
  struct Run {
    int64_t source = kNone;  // the input's axis that it walks; with kNone, it repeats
    int64_t size = kWhole;   // kWhole keeps the attributes the same for every batch size
    int64_t step = 1;

    bool operator==(const Run&) const = default;
  };

  std::vector<Run> runs;
  Shape starts;                         // one for each axis of the input
  Format format = Format::kContiguous;  // of the output

  // In the input's elements: where the first of the output lies, and the loops from there.
  int64_t First(const TensorType& input) const;
  Loops Walk(const TensorType& input, const TensorType& output) const;

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
