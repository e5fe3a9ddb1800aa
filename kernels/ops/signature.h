#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "kernels/tensor/tensor.h"

namespace convserve {

// How far from an output element the inputs that it reads can lie. It decides how requests batch.
enum class Reach { kElement, kSample, kWholeBatch };

constexpr Reach ReachAlong(int64_t axis) { return axis == 0 ? Reach::kWholeBatch : Reach::kSample; }

// What an op's `Infer` learns from its attributes and the types of its operands.
struct Signature {
  TensorType output;
  Reach reach = Reach::kSample;
  // This many leading operands may vary from call to call, and a step reads them as they are. The
  // rest must be constants, which a step gets packed.
  size_t varying_operands = 1;
  // A leading operand of lower rank, or with one row, is repeated for each row of the output. The
  // graph widens `reach` for operands that do not line up with the output.
  bool broadcasts = false;
  double multiply_adds = 0;
};

using Operands = std::span<const TensorType>;

// Checks that several ops share. Each refuses by the name of `field`.
void CheckOperandCount(std::string_view op, Operands operands, size_t least, size_t most);
void CheckImage(std::string_view field, const TensorType& type);
void CheckFloat(std::string_view field, const TensorType& type);
void CheckForImages(std::string_view field, const TensorType& type);
void CheckContiguous(Operands operands);
void CheckAxis(int64_t axis, const TensorType& input);
void CheckFormat(Format format, const Shape& shape);

}  // namespace convserve
