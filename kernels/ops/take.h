#pragma once

#include "kernels/ops/jobs.h"
#include "kernels/ops/signature.h"

namespace convserve {

// NumPy's take_along_axis. Operands: data, and integer indices of the same rank; on the other axes
// they are broadcast. The output is contiguous. A negative index counts from the end, and one that
// is out of range takes the nearer end: whoever must refuse it does so apart.
struct Take {
  int64_t axis = 0;

  TakeJob Job(Operands operands) const;  // with null pointers
  Loops Walk(Operands operands, const TensorType& output) const;

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

// The reverse. Operands, all contiguous: data, integer indices, and updates of the indices' shape,
// which is the data's but along `axis`. Updates are merged in order, and one whose index is out of
// range is left out.
struct Scatter {
  int64_t axis = 0;
  ElementwiseKind merge =
      ElementwiseKind::kFirst;  // which replaces; or kAdd, kMultiply, kMin, kMax

  ScatterJob Job(Operands operands) const;  // with null pointers

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
