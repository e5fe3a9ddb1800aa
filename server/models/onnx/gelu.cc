#include "server/models/onnx/gelu.h"

#include <cmath>
#include <numbers>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve::onnx {
namespace {

// The number in a constant that leaves the shape of `other` as it is.
std::optional<double> ScalarBeside(const Context& context, ValueId id, ValueId other) {
  const Value value = context.builder.value(id);
  if (!value.constant || value.type.elements() != 1 ||
      value.type.shape.size() > context.builder.type(other).shape.size()) {
    return {};
  }
  return ToNumbers(value.view())[0];
}

double Epsilon(DType dtype) {
  return dtype == DType::kFloat16 ? 0x1p-10 : dtype == DType::kBFloat16 ? 0x1p-7 : 0x1p-23;
}

bool Advance(Context& context, PartOfGelu& part, BinaryKind kind, ValueId other) {
  const std::optional<double> scalar = ScalarBeside(context, other, part.x);
  if (!part.plus_one) return part.plus_one = kind == BinaryKind::kAdd && scalar == 1;
  if (kind != BinaryKind::kMultiply && kind != BinaryKind::kDivide) return false;
  if (scalar) {
    part.factor *= kind == BinaryKind::kMultiply ? *scalar : 1 / *scalar;
    return true;
  }
  if (kind == BinaryKind::kDivide || part.times_x) return false;
  if (other != part.x) {
    const auto multiple = context.multiples.find(other);
    if (multiple == context.multiples.end() || multiple->second.first != part.x) return false;
    part.factor *= multiple->second.second;
  }
  return part.times_x = true;
}

}  // namespace

Symbol BeginGelu(Context& context) {
  const ValueId input = context.Tensor(0);
  const auto multiple = context.multiples.find(input);
  if (multiple != context.multiples.end()) {
    const auto [x, factor] = multiple->second;
    if (std::abs(factor * std::numbers::sqrt2 - 1) <= Epsilon(context.builder.type(x).dtype)) {
      return PartOfGelu{x};
    }
  }
  Refuse("we have Erf only as a part of GELU, where it reads x / sqrt(2)");
}

std::optional<Symbol> ContinueGelu(Context& context, BinaryKind kind) {
  for (const size_t side : {0, 1}) {
    const PartOfGelu* given = context.GeluPart(side);
    if (given == nullptr || (side == 1 && kind == BinaryKind::kDivide)) continue;
    PartOfGelu part = *given;
    if (!Advance(context, part, kind, context.Tensor(1 - side))) return {};
    if (!part.times_x || part.factor != 0.5) return part;
    return context.builder.AddNode(Activation{{ActivationKind::kGelu}}, {part.x});
  }
  return {};
}

void NoteMultiple(Context& context, BinaryKind kind, ValueId a, ValueId b, ValueId result) {
  if (kind != BinaryKind::kMultiply && kind != BinaryKind::kDivide) return;
  if (const auto scalar = ScalarBeside(context, b, a)) {
    context.multiples[result] = {a, kind == BinaryKind::kMultiply ? *scalar : 1 / *scalar};
  } else if (const auto first = ScalarBeside(context, a, b); first && kind != BinaryKind::kDivide) {
    context.multiples[result] = {b, *first};
  }
}

}  // namespace convserve::onnx
