#pragma once

#include <variant>

#include "kernels/ops/activation.h"
#include "kernels/ops/affine.h"
#include "kernels/ops/binary.h"
#include "kernels/ops/clone.h"
#include "kernels/ops/concat.h"
#include "kernels/ops/conv2d.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/fold.h"
#include "kernels/ops/lookup.h"
#include "kernels/ops/matmul.h"
#include "kernels/ops/pad.h"
#include "kernels/ops/pool.h"
#include "kernels/ops/quantized_conv2d.h"
#include "kernels/ops/reduce.h"
#include "kernels/ops/reshape.h"
#include "kernels/ops/resize.h"
#include "kernels/ops/softmax.h"
#include "kernels/ops/strided.h"
#include "kernels/ops/take.h"
#include "kernels/ops/unfold.h"

namespace convserve {

// An op is a plain struct of attributes with two functions: `Infer` validates and gives the
// output's type, and `AddTo` hashes it. Back ends visit this variant, so one that lacks an op does
// not compile.
using Op =
    std::variant<Activation, ActivationBackward, Affine, Binary, Clone, Concat, Conv2d, Elementwise,
                 Fold, Lookup, MatMul, Normalize, Pad, Pool, QuantizedConv2d, Reduce, Reshape,
                 ResidualConv2d, Resize, Scatter, Softmax, Strided, Table, Take, TopK, Unfold>;

template <typename... Kinds>
bool IsAnyOf(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

inline void AddOp(Hasher& hasher, const Op& op) {
  std::visit([&](const auto& attributes) { hasher.Add(op.index(), attributes); }, op);
}

}  // namespace convserve
