#include "kernels/ops/pool.h"

#include <algorithm>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// The padding that would let a last, partial window fit.
int64_t Overhang(int64_t padded, int64_t kernel, int64_t dilation, int64_t stride) {
  const int64_t room = padded - ((kernel - 1) * dilation + 1);
  return (stride - room % stride) % stride;
}

void TakeBack(Axis& axis, int64_t overhang) {
  axis.after -= overhang;
  if ((axis.positions - 1) * axis.stride >= axis.before + axis.image) --axis.positions;
}

}  // namespace

Geometry Pool::Slide(const TensorType& input) const {
  const Extent image{input.height(), input.width()};
  if (!ceil_mode || window.rule != PaddingRule::kExplicit) return window.Slide(image, kernel);

  window.Check(kernel);
  const auto& [stride, dilation, sides, rule] = window;
  const Extent overhang{
      Overhang(sides.top + image.height + sides.bottom, kernel.height, dilation.height,
               stride.height),
      Overhang(sides.left + image.width + sides.right, kernel.width, dilation.width, stride.width)};
  Window wider = window;
  wider.padding.bottom += overhang.height;
  wider.padding.right += overhang.width;
  Geometry geometry = wider.Slide(image, kernel);
  TakeBack(geometry.height, overhang.height);
  TakeBack(geometry.width, overhang.width);
  return geometry;
}

Signature Pool::Infer(Operands operands) const {
  CheckOperandCount("pooling", operands, 1, 1);
  TensorType output = operands[0];
  CheckImage("input", output);
  if (!IsEightBit(output.dtype)) CheckFloat("input", output);
  if (IsEightBit(output.dtype) && kind == PoolKind::kAverage) output.dtype = DType::kFloat32;
  const Geometry geometry = Slide(output);
  double taps = 1;
  for (const Axis& axis : {geometry.height, geometry.width}) {
    if (std::max(axis.before, axis.after) >= axis.span()) {
      Refuse("padding is {}; it must be less than the {} pixels that the kernel spans",
             std::max(axis.before, axis.after), axis.span());
    }
    taps *= static_cast<double>(std::min(axis.kernel, axis.image));
  }
  output.shape[2] = geometry.height.positions;
  output.shape[3] = geometry.width.positions;
  CheckSize("output", output);
  return {.output = output, .multiply_adds = taps * static_cast<double>(output.elements())};
}

void Pool::AddTo(Hasher& hasher) const {
  const auto& [its_kind, its_kernel, its_window, its_ceil_mode, its_count_padding] = *this;
  hasher.Add(its_kind, its_kernel, its_window, its_ceil_mode, its_count_padding);
}

}  // namespace convserve
