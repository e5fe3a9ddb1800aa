// Elementwise ops, on tensors and on shapes.

#include <cmath>
#include <functional>
#include <vector>

#include "kernels/graph/lowering.h"
#include "kernels/tensor/number.h"
#include "server/models/onnx/axes.h"
#include "server/models/onnx/gelu.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

using Formula = std::function<double(const std::vector<double>& operands)>;

// Makes each number one that `element` holds.
Numbers Converted(Numbers numbers, Element element) {
  const std::optional<DType> dtype = DTypeOf(element);
  numbers.element = element;
  if (dtype && IsFloat(*dtype)) {
    const auto rounded = FromNumbers({*dtype, numbers.shape}, numbers.values);
    numbers.values = ToNumbers(Value{rounded->type, rounded}.view());
  } else if (element == Element::kBool) {
    for (double& value : numbers.values) value = value != 0 ? 1 : 0;
  } else if (element == Element::kInt64 || element == Element::kInt32) {
    for (double& value : numbers.values) value = std::trunc(value);
  } else if (element != Element::kFloat64) {
    Refuse("we have no arithmetic on {}", Name(element));
  }
  return numbers;
}

Numbers Evaluate(Context& context, size_t inputs, Element element, const Formula& formula) {
  Shape shape;
  for (size_t i = 0; i < inputs; ++i) shape = BroadcastShape(shape, context.ShapeOf(i));
  std::vector<Numbers> operands(inputs);
  for (size_t i = 0; i < inputs; ++i) operands[i] = BroadcastTo(context, context.Known(i), shape);
  Numbers result = context.Make(element, shape);
  std::vector<double> numbers(inputs);
  for (size_t k = 0; k < result.values.size(); ++k) {
    for (size_t i = 0; i < inputs; ++i) numbers[i] = operands[i].values[k];
    result.values[k] = formula(numbers);
  }
  return Converted(std::move(result), element);
}

// An op that we have for shapes alone. By default the result has the type of its last input.
OpReader OnShapes(size_t inputs, const Formula& formula, std::optional<Element> element = {}) {
  return Plain(inputs, [=](Context& context) {
    return Evaluate(context, inputs, element.value_or(context.ElementOf(inputs - 1)), formula);
  });
}

ValueId Combined(Context& context, BinaryKind kind, ValueId a, ValueId b) {
  const DType first = context.builder.type(a).dtype;
  const DType second = context.builder.type(b).dtype;
  if (first != second) Refuse("its inputs are {} and {}", Name(first), Name(second));
  const ValueId result = AddBinary(context.builder, kind, a, b);
  NoteMultiple(context, kind, a, b, result);
  return result;
}

OpReader Arithmetic(BinaryKind kind, const std::function<double(double, double)>& on_shapes) {
  return Plain(2, [=](Context& context) -> Symbol {
    if (std::optional<Symbol> gelu = ContinueGelu(context, kind)) return *std::move(gelu);
    if (context.IsArithmetic()) {
      return Evaluate(context, 2, context.ElementOf(0),
                      [&](const auto& x) { return on_shapes(x[0], x[1]); });
    }
    const ValueId a = context.Tensor(0);
    return Combined(context, kind, a, context.Tensor(1));
  });
}

Symbol PRelu(Context& context) {
  const ValueId input = context.Tensor(0);
  return Combined(context, BinaryKind::kPrelu, input, context.Tensor(1));
}

Symbol Sum(Context& context) {
  ValueId sum = context.Tensor(0);
  for (size_t i = 1; i < context.count(); ++i) {
    sum = Combined(context, BinaryKind::kAdd, sum, context.Tensor(i));
  }
  return sum;
}

Symbol Neg(Context& context) {
  if (context.IsArithmetic()) {
    return Evaluate(context, 1, context.ElementOf(0), [](const auto& x) { return -x[0]; });
  }
  const ValueId input = context.Tensor(0);
  CheckFloat("input", context.builder.type(input));
  return Combined(context, BinaryKind::kMultiply, input,
                  context.AddFilled(context.builder.type(input).dtype, {}, -1));
}

// The exponents in the tanh form of GELU, and in variances.
Symbol Pow(Context& context) {
  const double exponent = context.Scalar(1);
  if ((exponent != 2 && exponent != 3) || context.ShapeOf(1).size() > context.ShapeOf(0).size()) {
    Refuse("the exponent is {}; we have only the scalars 2 and 3", exponent);
  }
  const ValueId input = context.Tensor(0);
  const ValueId square = Combined(context, BinaryKind::kMultiply, input, input);
  return exponent == 2 ? square : Combined(context, BinaryKind::kMultiply, square, input);
}

Lowering ReadMod(Attributes& attributes) {
  return [truncates = attributes.Integer("fmod", 0) != 0](Context& context) {
    return Evaluate(context, 2, context.ElementOf(0), [&](const auto& x) {
      const double rest = std::fmod(x[0], x[1]);
      return !truncates && rest != 0 && (rest < 0) != (x[1] < 0) ? rest + x[1] : rest;
    });
  };
}

Symbol Cast(Context& context, Element element) {
  if (context.ElementOf(0) == element) return context.Unchanged(0);
  const std::optional<DType> dtype = DTypeOf(element);
  // ONNX truncates where Clone rounds, so tensors do not become integers.
  if (dtype && IsFloat(*dtype) && std::holds_alternative<ValueId>(context[0])) {
    const ValueId input = context.Tensor(0);
    return context.builder.AddNode(Clone{*dtype, context.builder.type(input).format}, {input});
  }
  if (!context.IsKnown(0)) {
    Refuse("it casts to {}; we cast tensors only to float32, float16 and bfloat16", Name(element));
  }
  const bool keeps_sizes = element == Element::kInt64 || element == Element::kInt32;
  return Converted(keeps_sizes ? context.Passed(0) : context.Known(0), element);
}

// The two that are discarded concern 8-bit floats.
Lowering ReadCast(Attributes& attributes) {
  attributes.Discard({"saturate", "round_mode"});
  const int64_t to = std::clamp<int64_t>(attributes.Require<int64_t>("to"), 0, INT32_MAX);
  return [to](Context& context) { return Cast(context, static_cast<Element>(to)); };
}

Lowering ReadCastLike(Attributes& attributes) {
  attributes.Discard({"saturate", "round_mode"});
  return [](Context& context) { return Cast(context, context.ElementOf(1)); };
}

}  // namespace

OpTable ArithmeticOps() {
  using enum BinaryKind;
  return {
      {"Add", Arithmetic(kAdd, std::plus<>())},
      {"Cast", {1, ReadCast}},
      {"CastLike", {2, ReadCastLike}},
      {"Ceil", OnShapes(1, [](const auto& x) { return std::ceil(x[0]); })},
      {"Div", Arithmetic(kDivide, std::divides<>())},
      {"Equal", OnShapes(
                    2, [](const auto& x) { return x[0] == x[1]; }, Element::kBool)},
      {"Floor", OnShapes(1, [](const auto& x) { return std::floor(x[0]); })},
      {"Mod", {2, ReadMod}},
      {"Mul", Arithmetic(kMultiply, std::multiplies<>())},
      {"Neg", Plain(1, Neg)},
      {"Pow", Plain(2, Pow)},
      {"PRelu", Plain(2, PRelu)},
      {"Sub", Arithmetic(kSubtract, std::minus<>())},
      {"Sum", Plain(kMaxNodes, Sum)},
      {"Where", OnShapes(3, [](const auto& x) { return x[0] != 0 ? x[1] : x[2]; })},
  };
}

}  // namespace convserve::onnx
