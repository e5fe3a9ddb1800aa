#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/tensor/tensor.h"

namespace convserve {

// Numbers as elements of `dtype`. Floats round to nearest even. A number that an integer dtype
// cannot hold exactly is refused by the name of `field`.
std::string NumbersToBytes(std::string_view field, std::span<const double> numbers, DType dtype);

// Writes the tensor's elements, in the order of their bytes, to `numbers`. That is exact, but for
// an int64 past 2^53.
void BytesToNumbers(const Tensor& tensor, double* numbers);

std::vector<double> ToNumbers(const Tensor& tensor);
std::vector<int64_t> ToIntegers(const Tensor& tensor);
std::shared_ptr<const Constant> FromNumbers(const TensorType& type,
                                            std::span<const double> numbers);

}  // namespace convserve
