#include "kernels/ops/convolution.h"

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

void CheckChannels(const TensorType& input, const TensorType& weight, int64_t groups) {
  const int64_t filters = weight.shape[0];
  if (groups < 1 || filters % groups != 0) {
    Refuse("groups is {}; it must be positive and divide the weight's {} output channels", groups,
           filters);
  }
  const int64_t expected = weight.channels() * groups;
  if (input.channels() != expected) {
    Refuse("input.shape is {}, with {} channels, but weight {} with groups {} needs {}{}",
           ToString(input.shape), input.channels(), ToString(weight.shape), groups, expected,
           input.width() == expected
               ? ". It looks like an H, W, C picture: move the last axis first, to C, H, W"
               : "");
  }
}

}  // namespace

Signature Convolution::Infer(Operands operands) const {
  CheckOperandCount("a convolution", operands, 2, 3);
  const TensorType& input = operands[0];
  const TensorType& weight = operands[1];
  CheckImage("input", input);
  if (weight.shape.size() != 4 || weight.elements() == 0) {
    Refuse(
        "weight.shape is {}; expected [output channels, input channels / groups, height, "
        "width], each at least 1",
        ToString(weight.shape));
  }
  CheckChannels(input, weight, groups);
  const int64_t filters = weight.shape[0];
  if (operands.size() == 3 && operands[2].shape != Shape{filters}) {
    Refuse("bias.shape is {}; expected [{}], one for each output channel",
           ToString(operands[2].shape), filters);
  }
  const auto [height, width] = Slide(input, weight);
  const TensorType output{
      input.dtype, {input.batch(), filters, height.positions, width.positions}, format};
  CheckSize("output", output);
  return {.output = output,
          .multiply_adds =
              static_cast<double>(output.elements()) * static_cast<double>(weight.row_elements())};
}

Geometry Convolution::Slide(const TensorType& input, const TensorType& weight) const {
  return window.Slide({input.height(), input.width()}, {weight.height(), weight.width()});
}

void Convolution::AddTo(Hasher& hasher) const {
  const auto& [its_window, its_groups, its_format] = *this;
  hasher.Add(its_window, its_groups, its_format);
}

}  // namespace convserve
