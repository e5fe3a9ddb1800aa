#pragma once

#include <array>

#include "kernels/ops/binary_kind.h"
#include "kernels/ops/signature.h"

namespace convserve {

// Combines two float tensors of one dtype, broadcast against each other as in NumPy. Each may have
// either format. The arithmetic is float32, rounded once.
struct Binary {
  BinaryKind kind = BinaryKind::kAdd;
  Format format = Format::kContiguous;  // of the output

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
