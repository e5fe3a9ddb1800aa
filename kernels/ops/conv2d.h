#pragma once

#include <vector>

#include "kernels/ops/activation.h"
#include "kernels/ops/convolution.h"

namespace convserve {

// Float convolution over a zero border. Input, weight and output share a dtype; the bias has that
// dtype or float32. The sum, the bias and the activation are float32, rounded once at the end.
struct Conv2d {
  Convolution convolution;
  ActivationFunction activation;
  bool tf32 = false;  // Permits TF32 products for float32. A back end may ignore it.
  // Permits Winograd, rounding the sum before the activation as well, and a relu that loses NaN.
  bool relaxed = false;

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

// A Conv2d that adds a tensor of the output's type to its sum, before the activation. Operands:
// input, that tensor, weight and the optional bias. Graph passes make it; callers cannot name it.
struct ResidualConv2d {
  Conv2d conv;

  // The operands of `conv`.
  static std::vector<TensorType> WithoutResidual(Operands operands);
  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
