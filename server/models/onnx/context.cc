#include "server/models/onnx/context.h"

#include <algorithm>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve::onnx {

Context::Context(const Folder& folder, int64_t samples) : builder(folder, SIZE_MAX) {
  if (samples == 0) return;
  batching.emplace(builder, samples, folder);
  builder.SetObserver([this](const Node& node) { batching->Follow(node); });
}

ValueId Context::AddInput(const TensorType& type) {
  const ValueId input = builder.AddInput(type);
  if (batching) batching->AddInput(input);
  return input;
}

void Context::Begin(std::shared_ptr<const std::string> label,
                    std::vector<std::optional<ValueId>> inputs) {
  builder.SetLabel(label);
  if (batching) batching->SetLabel(label);
  label_ = std::move(label);
  inputs_ = std::move(inputs);
}

ValueId Context::operator[](size_t input) const {
  if (!Has(input)) Refuse("input {} is missing", input);
  return *inputs_[input];
}

Value Context::Known(size_t input) const {
  if (!IsKnown(input))
    Refuse("input {} depends on the model's input; it must be a constant or a shape", input);
  Value value = builder.value((*this)[input]);
  if (std::cmp_greater(value.type.elements(), kMaxNodes)) {
    Refuse("input {} is a list of {} numbers; the limit is {}", input, value.type.elements(),
           kMaxNodes);
  }
  return value;
}

void Context::NoteParameter(size_t input) {
  if (CountsSamples((*this)[input])) batching->Fail("computes with the number of samples");
}

Shape Context::Sizes(size_t input) const {
  constexpr int64_t kFar = int64_t{1} << 62;
  Shape sizes;
  for (const int64_t size : ToIntegers(Known(input).view()))
    sizes.push_back(std::clamp(size, -kFar, kFar));
  return sizes;
}

Shape Context::Integers(size_t input) {
  NoteParameter(input);
  return Sizes(input);
}

std::vector<double> Context::Numbers(size_t input) {
  NoteParameter(input);
  return ToNumbers(Known(input).view());
}

double Context::Scalar(size_t input) {
  const std::vector<double> numbers = Numbers(input);
  if (numbers.size() != 1)
    Refuse("input {} is {}; expected one number", input, ToString(ShapeOf(input)));
  return numbers[0];
}

Shape Context::List(const std::optional<Shape>& attribute, size_t input) {
  return attribute ? *attribute : Has(input) ? Integers(input) : Shape{};
}

void Context::CheckIndices(ValueId indices, int64_t size) {
  using enum ElementwiseKind;
  const TensorType type = builder.type(indices);
  if (IsReal(type.dtype)) Refuse("the indices are {}; expected integers", Name(type.dtype));
  if (builder.is_constant(indices)) {
    for (const int64_t index : ToIntegers(builder.value(indices).view())) {
      if (index < -size || index >= size) Refuse("index {} is outside {} items", index, size);
    }
    return;
  }
  const ValueId wide = Cast(builder, indices, DType::kInt64);
  const ValueId below = Applied(builder, kLess, {wide, AddScalar(builder, wide, -size)});
  const ValueId above = Applied(builder, kLess, {AddScalar(builder, wide, size - 1), wide});
  checks.emplace_back(Applied(builder, kOr, {below, above}),
                      fmt::format("{} was given an index outside {} items", *label_, size));
}

int64_t FromTheStart(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) Refuse("the axis is {}, but there are {} axes", axis, rank);
  return Unwrapped(axis, count);
}

Shape FromTheStart(Shape axes, size_t rank) {
  if (rank > kMaxRank) Refuse("the result has {} axes; the limit is {}", rank, kMaxRank);
  for (auto* axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = FromTheStart(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) Refuse("axis {} is named twice", *axis);
  }
  return axes;
}

Shape AxesFrom(int64_t first, size_t rank) {
  const Shape all = AllAxes(rank);
  return {all.begin() + std::min<int64_t>(first, rank), all.end()};
}

void CheckLength(std::string_view list, size_t length, size_t expected) {
  if (length != expected) Refuse("{} has {} numbers; expected {}", list, length, expected);
}

}  // namespace convserve::onnx
