#pragma once

#include "kernels/ops/jobs.h"
#include "kernels/ops/signature.h"

namespace convserve {

// Works along one axis of a tensor of any dtype, and keeps its format. The axis stays, with a size
// of 1; or, if `running`, it holds the result so far at each place. Floats add up in float32 or
// better, and integers wrap. NaN wins every search.
struct Reduce {
  ReduceKind kind = ReduceKind::kSum;
  int64_t axis = 0;
  bool running = false;  // not for a mean or an index

  ReduceJob Job(const TensorType& input) const;  // with null pointers

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

// The int64 indices of the `count` largest or smallest elements along an axis, in order. Among
// equals the first comes first, and NaN is the largest.
struct TopK {
  int64_t axis = 0;
  int64_t count = 1;
  bool largest = true;

  TopKJob Job(const TensorType& input) const;  // with null pointers

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

// (x - mean) / sqrt(variance + epsilon) along one axis of a float tensor, in its format and rounded
// once. Two float32 constants may follow the input: a scale and a shift for each place on the axis.
struct Normalize {
  int64_t axis = 0;
  float epsilon = 1e-5F;
  bool centred = true;  // Otherwise the mean is taken as 0.

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
