// NumPy's .npy format, versions 1 to 3.

#pragma once

#include <string>
#include <string_view>

#include "convserve/tensor.h"

namespace convserve::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Takes either byte order and either axis order, and returns a contiguous tensor. float64 narrows
// to float32. Integers of a width that the server lacks become int32 or int64.
// Two-byte void, which is how NumPy saves ml_dtypes' bfloat16, is bfloat16.
//
// Throws client::Error on anything else.
client::Tensor DecodeNpy(std::string_view file);

// The array's axes are in memory order: N, H, W, C for a channels-last tensor.
std::string EncodeNpy(const client::Tensor& tensor);

// Ops have no int64 and no bool, so those become int32. Throws Error if a value does not fit.
client::Tensor ForAnOp(const client::Tensor& tensor);

}  // namespace convserve::cli
