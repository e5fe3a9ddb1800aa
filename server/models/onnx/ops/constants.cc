// Ops whose results are known once the inputs' shapes are.

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/tensor/number.h"
#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

template <typename List>
Numbers ListOf(Element element, const List& list) {
  return {element, {std::ssize(list)}, {list.begin(), list.end()}};
}

Numbers ScalarOf(Element element, double value) {
  Numbers numbers{element, {1}, {value}};
  numbers.shape.clear();
  return numbers;
}

Literal TakeValue(Attributes& attributes) {
  if (const auto one = attributes.Take<int64_t>("value_int"))
    return ScalarOf(Element::kInt64, *one);
  if (const auto one = attributes.Take<float>("value_float"))
    return ScalarOf(Element::kFloat32, *one);
  if (const auto list = attributes.Take<Shape>("value_ints")) return ListOf(Element::kInt64, *list);
  if (const auto list = attributes.Take<std::vector<float>>("value_floats")) {
    return ListOf(Element::kFloat32, *list);
  }
  return attributes.Require<Literal>("value");
}

Lowering ReadConstant(Attributes& attributes) {
  Literal value = TakeValue(attributes);
  if (const auto* unusable = std::get_if<Unusable>(&value))
    Refuse("its value {}", unusable->reason);
  return [value = std::move(value)](Context& context) { return context.Add(value); };
}

Lowering ReadConstantOfShape(Attributes& attributes) {
  Numbers fill{Element::kFloat32, {}, {0}};
  if (const auto value = attributes.Take<Literal>("value")) {
    if (const auto* unusable = std::get_if<Unusable>(&*value)) {
      Refuse("its value {}", unusable->reason);
    } else if (const auto* constant = std::get_if<std::shared_ptr<const Constant>>(&*value)) {
      const TensorType& type = (*constant)->type;
      fill = {ElementOf(type.dtype), {}, ToNumbers(Value{type, *constant}.view())};
    } else {
      fill = std::get<Numbers>(*value);
    }
  }
  if (fill.values.size() != 1) Refuse("its value has {} numbers; expected 1", fill.values.size());
  return [fill](Context& context) {
    Numbers result = context.Make(fill.element, context.Integers(0));
    std::ranges::fill(result.values, fill.values[0]);
    return result;
  };
}

Lowering ReadShape(Attributes& attributes) {
  return [start = attributes.Integer("start", 0),
          end = attributes.Integer("end", kMaxRank)](Context& context) {
    const Shape shape = context.ShapeOf(0);
    const auto place = [&](int64_t axis) {
      const int64_t rank = std::ssize(shape);
      return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return ListOf(Element::kInt64, Shape(place(start), std::max(place(start), place(end))));
  };
}

Lowering ReadGather(Attributes& attributes) {
  return [given = attributes.Integer("axis", 0)](Context& context) {
    const Numbers data = context.Passed(0);
    const Numbers indices = context.Known(1);
    const int64_t axis = FromTheStart(given, data.shape.size());
    const int64_t size = data.shape[axis];
    const int64_t inner = Product(data.shape, axis + 1, data.shape.size());
    Shape shape = data.shape;
    shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
    Numbers result = context.Make(data.element, shape);
    auto to = result.values.begin();
    for (int64_t outer = 0; to != result.values.end(); ++outer) {
      for (const double number : indices.values) {
        const int64_t index = ToInteger(number);
        if (index < -size || index >= size) Refuse("index {} is outside {} items", index, size);
        const int64_t item = outer * size + (index < 0 ? index + size : index);
        to = std::copy_n(data.values.begin() + item * inner, inner, to);
      }
    }
    return result;
  };
}

}  // namespace

OpTable ConstantOps() {
  return {
      {"Constant", {0, ReadConstant}},
      {"ConstantOfShape", {1, ReadConstantOfShape}},
      {"Gather", {2, ReadGather}},
      {"Shape", {1, ReadShape}},
  };
}

}  // namespace convserve::onnx
