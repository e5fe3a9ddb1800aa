// Elementwise arithmetic, comparisons, logic and casts.

#include <cmath>

#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

OpReader Direct(ElementwiseKind kind, size_t inputs) {
  return Plain(inputs, [=](Context& context) {
    std::vector<ValueId> operands(inputs);
    for (size_t i = 0; i < inputs; ++i) operands[i] = context[i];
    return Applied(context.builder, kind, std::move(operands));
  });
}

OpReader Swapped(ElementwiseKind kind) {
  return Plain(2, [=](Context& context) {
    return Applied(context.builder, kind, {context[1], context[0]});
  });
}

// x combined with a number, which comes first if `leads`.
OpReader With(ElementwiseKind kind, double number, bool leads = false) {
  return Plain(1, [=](Context& context) {
    const ValueId scalar = AddScalar(context.builder, context[0], number);
    return Applied(context.builder, kind,
                   {leads ? scalar : context[0], leads ? context[0] : scalar});
  });
}

// Of any number of inputs. More than two round once.
OpReader Folded(ElementwiseKind kind, bool mean = false) {
  return Plain(kMaxNodes, [=](Context& context) {
    GraphBuilder& builder = context.builder;
    const bool widens = mean || (kind == kAdd && context.count() > 2);
    const auto input = [&](size_t i) { return widens ? Widened(builder, context[i]) : context[i]; };
    ValueId result = input(0);
    for (size_t i = 1; i < context.count(); ++i)
      result = Applied(builder, kind, {result, input(i)});
    if (mean)
      result = Applied(builder, kDivide, {result, AddScalar(builder, result, context.count())});
    return Cast(builder, result, context.DTypeOf(0));
  });
}

Outputs Neg(Context& context) {
  return Applied(context.builder, kMultiply,
                 {context[0], AddScalar(context.builder, context[0], -1)});
}

Outputs BitwiseNot(Context& context) {
  const double ones = context.DTypeOf(0) == DType::kUInt8 ? 255 : -1;
  return Applied(context.builder, kXor, {context[0], AddScalar(context.builder, context[0], ones)});
}

Outputs Pow(Context& context) {
  GraphBuilder& builder = context.builder;
  const ValueId x = context[0];
  const DType dtype = context.DTypeOf(0);
  // The exponents in variances and in the tanh form of GELU.
  if (context.IsKnown(1) && Product(context.ShapeOf(1)) == 1 &&
      context.ShapeOf(1).size() <= context.ShapeOf(0).size()) {
    if (context.Scalar(1) == 2) return Applied(builder, kMultiply, {x, x});
    if (context.Scalar(1) == 3 && dtype == DType::kFloat32)
      return Applied(builder, kMultiply, {Applied(builder, kMultiply, {x, x}), x});
  }
  const DType other = context.DTypeOf(1);
  const DType common = other == dtype                   ? dtype
                       : IsReal(dtype) || IsReal(other) ? DType::kFloat64
                                                        : DType::kInt64;
  return Cast(
      builder,
      Applied(builder, kPower, {Cast(builder, x, common), Cast(builder, context[1], common)}),
      dtype);
}

Lowering ReadMod(Attributes& attributes) {
  return Direct(attributes.Integer("fmod", 0) != 0 ? kRemainder : kModulo, 2).read(attributes);
}

Lowering ReadBitShift(Attributes& attributes) {
  const auto kind = attributes.Choose<ElementwiseKind>(
      "direction", {{"LEFT", kShiftLeft}, {"RIGHT", kShiftRight}});
  return Direct(kind, 2).read(attributes);
}

Outputs IsNan(Context& context) {
  GraphBuilder& builder = context.builder;
  const ValueId ordinary = Applied(builder, kEqual, {context[0], context[0]});
  return Applied(builder, kEqual, {ordinary, AddScalar(builder, ordinary, 0)});
}

Lowering ReadIsInf(Attributes& attributes) {
  return [negative = attributes.Integer("detect_negative", 1) != 0,
          positive = attributes.Integer("detect_positive", 1) != 0](Context& context) {
    GraphBuilder& builder = context.builder;
    const ValueId x = negative && positive ? Applied(builder, kAbs, {context[0]}) : context[0];
    return Applied(builder, kEqual,
                   {x, AddScalar(builder, x,
                                 positive   ? HUGE_VAL
                                 : negative ? -HUGE_VAL
                                            : NAN)});
  };
}

// The two that are discarded concern 8-bit floats.
Lowering ReadCast(Attributes& attributes) {
  attributes.Discard({"saturate", "round_mode"});
  const DType dtype = RequireDType(attributes.Require<int64_t>("to"));
  return [dtype](Context& context) { return Cast(context.builder, context[0], dtype); };
}

Lowering ReadBitCast(Attributes& attributes) {
  return [dtype = RequireDType(attributes.Require<int64_t>("to"))](Context& context) {
    return context.builder.AddNode(Elementwise{kBitCast, dtype}, {context[0]});
  };
}

Lowering ReadCastLike(Attributes& attributes) {
  attributes.Discard({"saturate", "round_mode"});
  return [](Context& context) { return Cast(context.builder, context[0], context.DTypeOf(1)); };
}

}  // namespace

OpTable ArithmeticOps() {
  return {
      {"Abs", Direct(kAbs, 1)},
      {"Acos", Direct(kAcos, 1)},
      {"Acosh", Direct(kAcosh, 1)},
      {"Add", Direct(kAdd, 2)},
      {"And", Direct(kAnd, 2)},
      {"Asin", Direct(kAsin, 1)},
      {"Asinh", Direct(kAsinh, 1)},
      {"Atan", Direct(kAtan, 1)},
      {"Atanh", Direct(kAtanh, 1)},
      {"BitCast", {1, ReadBitCast}},
      {"BitShift", {2, ReadBitShift}},
      {"BitwiseAnd", Direct(kAnd, 2)},
      {"BitwiseNot", Plain(1, BitwiseNot)},
      {"BitwiseOr", Direct(kOr, 2)},
      {"BitwiseXor", Direct(kXor, 2)},
      {"Cast", {1, ReadCast}},
      {"CastLike", {2, ReadCastLike}},
      {"Ceil", Direct(kCeil, 1)},
      {"Cos", Direct(kCos, 1)},
      {"Cosh", Direct(kCosh, 1)},
      {"Div", Direct(kDivide, 2)},
      {"Equal", Direct(kEqual, 2)},
      {"Erf", Direct(kErf, 1)},
      {"Expm1", Direct(kExpm1, 1)},
      {"Floor", Direct(kFloor, 1)},
      {"Greater", Swapped(kLess)},
      {"GreaterOrEqual", Swapped(kLessOrEqual)},
      {"IsInf", {1, ReadIsInf}},
      {"IsNaN", Plain(1, IsNan)},
      {"Less", Direct(kLess, 2)},
      {"LessOrEqual", Direct(kLessOrEqual, 2)},
      {"Log", Direct(kLog, 1)},
      {"Log1p", Direct(kLog1p, 1)},
      {"Max", Folded(kMax)},
      {"Mean", Folded(kAdd, true)},
      {"Min", Folded(kMin)},
      {"Mod", {2, ReadMod}},
      {"Mul", Direct(kMultiply, 2)},
      {"Neg", Plain(1, Neg)},
      {"Not", With(kEqual, 0)},
      {"Or", Direct(kOr, 2)},
      {"Pow", Plain(2, Pow)},
      {"Reciprocal", With(kDivide, 1, true)},
      {"Sign", Direct(kSign, 1)},
      {"Sin", Direct(kSin, 1)},
      {"Sinh", Direct(kSinh, 1)},
      {"Sqrt", Direct(kSqrt, 1)},
      {"Sub", Direct(kSubtract, 2)},
      {"Sum", Folded(kAdd)},
      {"Tan", Direct(kTan, 1)},
      {"Where", Direct(kSelect, 3)},
      {"Xor", Direct(kXor, 2)},
  };
}

}  // namespace convserve::onnx
