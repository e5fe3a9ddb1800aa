// Pictures as tensors, whose values run from 0 to 255. The functions throw client::Error.

#pragma once

#include <string>

#include "convserve/tensor.h"
#include "pictures/picture.h"

namespace convserve::cli {

// [1, C, H, W] with C of 1 or 3, channels-last. It is uint8, or float32 where a 16-bit PNG needs
// the fractions.
client::Tensor ToTensor(const pictures::Picture& picture);

// Takes [H, W], [C, H, W] or [1, C, H, W], with C of 1 or 3. Values are rounded and clamped, and
// NaN is black. `normalize` first stretches the finite ones to fill the range.
std::string EncodePng(const client::Tensor& tensor, bool normalize);

}  // namespace convserve::cli
