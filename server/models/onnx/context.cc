#include "server/models/onnx/context.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernels/cpu/folder.h"
#include "kernels/graph/lowering.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve::onnx {

Context::Context(int64_t bytes) : builder(cpu::MakeFolder(bytes)), most_bytes_(bytes) {}

const Symbol& Context::operator[](size_t input) const {
  if (!Has(input)) Refuse("input {} is missing", input);
  if (GeluPart(input) != nullptr) {
    Refuse("input {} comes from Erf, which we have only as a part of GELU", input);
  }
  return *inputs_[input];
}

Shape Context::ShapeOf(size_t input) const {
  const auto* numbers = std::get_if<Numbers>(&(*this)[input]);
  return numbers ? numbers->shape : builder.type(std::get<ValueId>((*this)[input])).shape;
}

Element Context::ElementOf(size_t input) const {
  if (const auto* numbers = std::get_if<Numbers>(&(*this)[input])) return numbers->element;
  return onnx::ElementOf(builder.type(std::get<ValueId>((*this)[input])).dtype);
}

bool Context::IsKnown(size_t input) const {
  const auto* value = std::get_if<ValueId>(&(*this)[input]);
  return value == nullptr || builder.value(*value).constant;
}

bool Context::IsArithmetic() const {
  bool any = false;
  for (size_t i = 0; i < count(); ++i) {
    if (!IsKnown(i)) return false;
    any |= std::holds_alternative<Numbers>((*this)[i]);
  }
  return any;
}

Symbol Context::Unchanged(size_t input) {
  if (std::holds_alternative<Numbers>((*this)[input])) return Passed(input);
  return (*this)[input];
}

ValueId Context::Tensor(size_t input) {
  if (const auto* value = std::get_if<ValueId>(&(*this)[input])) return *value;
  const Numbers numbers = Passed(input);
  const std::optional<DType> dtype = DTypeOf(numbers.element);
  if (!dtype) Refuse("input {} is {}, a dtype that we lack", input, Name(numbers.element));
  if (numbers.values.empty()) Refuse("input {} is empty: {}", input, ToString(numbers.shape));
  return builder.AddConstant(FromNumbers({*dtype, numbers.shape}, numbers.values));
}

Numbers Context::Passed(size_t input) {
  if (!IsKnown(input)) {
    Refuse("input {} depends on the model's input; it must be a constant or a shape", input);
  }
  Numbers result = Make(ElementOf(input), ShapeOf(input));
  if (const auto* numbers = std::get_if<Numbers>(&(*this)[input])) {
    result.values = numbers->values;
  } else {
    const ValueId value = InFormat(builder, Tensor(input), Format::kContiguous);
    BytesToNumbers(builder.value(value).view(), result.values.data());
  }
  return result;
}

Numbers Context::Known(size_t input) {
  Numbers numbers = Passed(input);
  arithmetic.Add(numbers.shape, numbers.values);
  return numbers;
}

double Context::Scalar(size_t input) {
  const Numbers numbers = Known(input);
  if (numbers.values.size() != 1) {
    Refuse("input {} is {}; expected one number", input, ToString(numbers.shape));
  }
  return numbers.values[0];
}

Shape Context::ToIntegers(const Numbers& numbers) {
  if (numbers.values.size() > 2 * kMaxRank) {
    Refuse("a list of {} numbers is too long for the limit of {} axes", numbers.values.size(),
           kMaxRank);
  }
  Shape integers(numbers.values.size());
  std::ranges::transform(numbers.values, integers.begin(), ToInteger);
  return integers;
}

Symbol Context::Add(const Literal& literal) {
  if (const auto* numbers = std::get_if<Numbers>(&literal)) return *numbers;
  if (const auto* unusable = std::get_if<Unusable>(&literal)) return *unusable;
  return builder.AddConstant(std::get<std::shared_ptr<const Constant>>(literal));
}

Numbers Context::Make(Element element, Shape shape) {
  const TensorType type{DType::kFloat32, shape};
  CheckSize("a result", type);
  const int64_t bytes = bytes_ + type.elements() * int64_t{sizeof(double)};
  if (bytes > most_bytes_) {
    Refuse("nodes that read only constants need {}; the limit is {}, set by --memory-limit",
           BytesToString(bytes), BytesToString(most_bytes_));
  }
  bytes_ = bytes;
  return {element, std::move(shape), std::vector<double>(type.elements())};
}

ValueId Context::AddFilled(DType dtype, Shape shape, double value) {
  Numbers numbers = Make(onnx::ElementOf(dtype), std::move(shape));
  std::ranges::fill(numbers.values, value);
  return builder.AddConstant(FromNumbers({dtype, numbers.shape}, numbers.values));
}

int64_t FromTheStart(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) Refuse("the axis is {}, but there are {} axes", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Shape FromTheStart(Shape axes, size_t rank) {
  if (rank > kMaxRank) Refuse("the result has {} axes; the limit is {}", rank, kMaxRank);
  for (auto* axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = FromTheStart(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) Refuse("axis {} is named twice", *axis);
  }
  return axes;
}

int64_t Product(const Shape& shape, size_t first, size_t end) {
  return std::accumulate(shape.begin() + first, shape.begin() + end, int64_t{1},
                         std::multiplies<>());
}

}  // namespace convserve::onnx
