#pragma once

#include "kernels/ops/jobs.h"
#include "kernels/ops/signature.h"

namespace convserve {

// One to three operands of any dtype and format, broadcast against each other. The arithmetic is
// float64, rounded once, or int64 where no float is involved. Activation and Binary are the quick
// ways to what networks do most.
struct Elementwise {
  ElementwiseKind kind = ElementwiseKind::kConvert;
  DType dtype = DType::kFloat32;  // These two are the output's.
  Format format = Format::kContiguous;

  // With null pointers.
  ElementwiseJob Job(Operands operands) const;

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

// Any function of one or two 8-bit tensors, which are broadcast against each other. The last
// operand is an 8-bit constant, [256] or [256, 256], which their bytes index.
struct Table {
  Format format = Format::kContiguous;  // of the output

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
