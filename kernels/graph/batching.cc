#include "kernels/graph/batching.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include "kernels/graph/algebra.h"
#include "kernels/graph/axes.h"
#include "kernels/graph/rewriter.h"
#include "kernels/tensor/error.h"

namespace convserve {
namespace {

int64_t Lowest(uint32_t axes) { return std::countr_zero(axes); }

// The same op, for tensors with one more axis in front.
Op Deepened(Op op) {
  if (int64_t* axis = AxisOf(op)) ++*axis;
  if (auto* strided = std::get_if<Strided>(&op)) {
    for (Strided::Run& run : strided->runs) run.source += run.source == Strided::kNone ? 0 : 1;
    strided->runs.insert(strided->runs.begin(), {0});
    strided->starts.insert(strided->starts.begin(), 0);
  }
  return op;
}

bool IsUniform(const Value& value) {
  const std::string_view bytes = value.constant->bytes;
  return bytes.starts_with(bytes.substr(SizeOf(value.type.dtype)));
}

Shape Behind(int64_t first, Shape shape) {
  shape.insert(shape.begin(), first);
  return shape;
}

}  // namespace

Batching::Batching(const GraphBuilder& watched, int64_t samples, Folder folder)
    : watched_(watched), samples_(samples), builder_(std::move(folder), SIZE_MAX) {}

void Batching::SetLabel(const std::shared_ptr<const std::string>& label) {
  label_ = label;
  builder_.SetLabel(label);
}

void Batching::Fail(const std::string& reason) {
  if (failure_.empty()) failure_ = fmt::format("{} {}", label_ ? *label_ : "a node", reason);
}

void Batching::AddInput(ValueId input) {
  TensorType type = watched_.type(input);
  type.shape[0] = 1;
  places_[input] = {.axes = 1, .twin = builder_.AddInput(type)};
  if (!first_input_) first_input_ = places_[input].twin;
}

bool Batching::HoldsSamples(ValueId value, int64_t axis) const {
  const auto found = places_.find(value);
  return found != places_.end() && found->second.axes == 1U << axis;
}

Shape Batching::SampleShape(ValueId value, const Place& place) const {
  Shape shape = watched_.type(value).shape;
  if (samples_ > 1) shape[Lowest(place.axes)] /= samples_;
  return shape;
}

// The elements keep their order, so the samples land where as many elements lie outside them.
Batching::Place Batching::LocateReshape(const Node& node) const {
  const Place& from = places_.at(node.operands[0]);
  const Shape before = watched_.type(node.operands[0]).shape;
  const Shape after = watched_.type(node.output).shape;
  Place place;
  for (uint32_t rest = from.axes; rest != 0; rest &= rest - 1) {
    const int64_t outside = Product(before, 0, Lowest(rest)) * from.outer;
    for (size_t axis = 0; axis < after.size(); ++axis) {
      const int64_t front = Product(after, 0, axis);
      if (samples_ == 1 && front == outside && after[axis] == 1) place.axes |= 1U << axis;
      if (samples_ > 1 && outside % front == 0 && after[axis] % (outside / front * samples_) == 0) {
        return {1U << axis, outside / front};
      }
    }
  }
  if (samples_ > 1) Refuse("moves elements between samples");
  return place;
}

Batching::Place Batching::Locate(const Node& node) const {
  if (std::holds_alternative<Reshape>(node.op)) return LocateReshape(node);
  const Shape output = watched_.type(node.output).shape;
  Place place;
  for (size_t k = 0; k < node.varying_operands; ++k) {
    if (watched_.is_constant(node.operands[k])) continue;
    const Place& from = places_.at(node.operands[k]);
    const int64_t rank = std::ssize(watched_.type(node.operands[k]).shape);
    uint32_t axes = 0;
    for (uint32_t rest = from.axes; rest != 0; rest &= rest - 1) {
      const int64_t axis = Destination(node.op, k, Lowest(rest), rank, std::ssize(output));
      if (axis != kMixed && (samples_ > 1 || output[axis] == 1)) axes |= 1U << axis;
    }
    if (from.axes != 0 && axes == 0) Refuse("works along the axis of samples");
    if (samples_ > 1 && place.axes != 0 && (place.axes != axes || place.outer != from.outer)) {
      Refuse("combines each sample with the others");
    }
    place = {place.axes | axes, from.outer};
  }
  return place;
}

// A constant that has an entry for each sample will do if they are all the same.
ValueId Batching::OneSampleOf(ValueId constant, int64_t axis, int64_t outer) {
  Value value = builder_.value(constant);
  Shape& shape = value.type.shape;
  const int64_t groups = Product(shape, 0, axis) * outer;
  const int64_t run = value.type.bytes() / groups / samples_;
  const std::string_view all = value.constant->bytes;
  std::string bytes;
  for (int64_t i = 0; i < groups * samples_; ++i) {
    const std::string_view part = all.substr(i * run, run);
    if (i % samples_ == 0) bytes += part;
    if (!bytes.ends_with(part)) Refuse("reads a constant that differs from sample to sample");
  }
  shape[axis] /= samples_;
  return builder_.AddConstant(MakeConstant(value.type, std::move(bytes)));
}

// A copy for each sample, of a constant whose axis 0 has a size of 1.
ValueId Batching::Repeated(ValueId constant) {
  const TensorType type = builder_.type(constant);
  Strided corner{{{0}}, Shape(builder_.type(*first_input_).shape.size())};
  corner.runs.resize(type.shape.size(), {Strided::kNone, 1});
  return builder_.AddNode(Elementwise{ElementwiseKind::kFirst, type.dtype},
                          {constant, builder_.AddNode(corner, {*first_input_})});
}

ValueId Batching::Emit(const Node& node, const Place& place) {
  const Shape output = SampleShape(node.output, place);
  const Shape held = output.empty() ? Shape{1} : output;  // A scalar is held as [samples].
  if (std::holds_alternative<Reshape>(node.op))
    return Reshaped(builder_, places_.at(node.operands[0]).twin, held);

  // The op stays as it is if axis 0 passes through it. Otherwise the samples get an axis of their
  // own.
  const int64_t rank = std::ssize(output);
  const bool broadcasts = IsAnyOf<Binary, Elementwise, Table, Take, MatMul>(node.op);
  bool plain = rank > 0;
  std::vector<ValueId> operands;
  std::vector<Shape> shapes;
  std::vector<bool> repeats;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    const ValueId operand = node.operands[k];
    const bool constant = watched_.is_constant(operand);
    operands.push_back(constant ? builder_.AddValue(watched_.value(operand))
                                : places_.at(operand).twin);
    if (k >= node.varying_operands) continue;
    if (CountsSamples(operand)) Refuse("computes with the number of samples");
    const Shape own = watched_.type(operand).shape;
    const auto destination = [&](int64_t axis) {
      return Destination(node.op, k, axis, std::ssize(own), rank);
    };
    for (int64_t axis = 0; constant && samples_ > 1 && axis < std::ssize(own); ++axis) {
      if (own[axis] > 1 && destination(axis) == Lowest(place.axes))
        operands[k] = OneSampleOf(operands[k], axis, place.outer);
    }
    Shape shape =
        constant ? builder_.type(operands[k]).shape : SampleShape(operand, places_.at(operand));
    const bool has_batch =
        std::holds_alternative<MatMul>(node.op) && Product(shape, 0, rank - 2) > 1;
    repeats.push_back(constant && (!broadcasts || has_batch));
    const bool passes = !shape.empty() && destination(0) == 0;
    if (!constant) plain = plain && passes && shape[0] == output[0];
    if (constant && (!broadcasts || std::ssize(shape) == rank))
      plain = plain && passes && shape[0] == 1 && (!repeats[k] || output[0] == 1);
    if (broadcasts) shape.insert(shape.begin(), rank - shape.size(), 1);
    shapes.push_back(std::move(shape));
  }
  if (!plain && IsForSamples(node.op)) Refuse("has a constant for each sample");
  for (size_t k = 0; k < node.varying_operands; ++k) {
    if (!plain) operands[k] = Reshaped(builder_, operands[k], Behind(1, shapes[k]));
    if (repeats[k]) operands[k] = Repeated(operands[k]);
  }
  return Reshaped(builder_, builder_.AddNode(plain ? node.op : Deepened(node.op), operands), held);
}

void Batching::Follow(const Node& node) {
  if (!failure_.empty()) return;
  if (watched_.is_constant(node.output)) return FollowMarks(node);
  Place place;
  for (const ValueId operand : node.operands) {
    if (!watched_.is_constant(operand) && !place.failure)
      place.failure = places_.at(operand).failure;
  }
  try {
    if (!place.failure) {
      place = Locate(node);
      place.twin = Emit(node, place);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    place = {.failure = std::make_shared<std::string>(
                 fmt::format("{} {}", label_ ? *label_ : "a node", error.what()))};
  }
  places_[node.output] = place;
}

void Batching::Mark(ValueId value, ValueId marks) {
  if (builder_.value(marks).constant->bytes.find('\1') != std::string::npos) marks_[value] = marks;
}

void Batching::NoteShape(ValueId value, ValueId shape) {
  const auto found = places_.find(value);
  const uint32_t axes = found != places_.end()   ? found->second.axes
                        : sized_.contains(value) ? 1
                                                 : 0;
  std::vector<double> marks(watched_.type(shape).elements());
  if (axes == 0 || marks.empty()) return;
  marks[Lowest(axes)] = 1;
  Mark(shape, AddNumbers(builder_, watched_.type(shape).With(DType::kBool), marks));
}

void Batching::NoteSizedBy(ValueId value, ValueId sizes) {
  const auto found = marks_.find(sizes);
  if (found != marks_.end() && builder_.value(found->second).constant->bytes[0] != 0)
    sized_.insert(value);
}

void Batching::NoteNumbering(ValueId value) {
  const TensorType type = watched_.type(value);
  if (type.elements() != samples_) return Fail("computes with the number of samples");
  Mark(value, AddFilled(builder_, type.With(DType::kBool), 1));
  sized_.insert(value);
}

void Batching::NoteSqueeze(ValueId value) {
  const auto found = places_.find(value);
  if (samples_ == 1 || found == places_.end() || found->second.failure) return;
  if (watched_.type(value).shape[Lowest(found->second.axes)] == samples_) {
    Fail("drops the axis of samples when there is one sample");
  }
}

// Marks move with their elements, and spread through arithmetic.
void Batching::FollowMarks(const Node& node) {
  const TensorType type = watched_.type(node.output).With(DType::kBool);
  if (sized_.contains(node.operands[0]) && !type.shape.empty() &&
      watched_.type(node.operands[0]).batch() == type.batch()) {
    sized_.insert(node.output);
  }
  const auto marked = [&](ValueId operand) { return CountsSamples(operand); };
  if (type.elements() == 0 || std::ranges::none_of(node.operands, marked)) return;
  // Masks are often read by each sample's number, though they are the same everywhere.
  if (std::holds_alternative<Take>(node.op) && !marked(node.operands[0]) &&
      IsUniform(watched_.value(node.operands[0]))) {
    return;
  }
  std::vector<ValueId> marks;
  marks.reserve(node.operands.size());
  for (const ValueId operand : node.operands) {
    marks.push_back(marked(operand)
                        ? marks_.at(operand)
                        : AddFilled(builder_, watched_.type(operand).With(DType::kBool), 0));
  }
  const bool picks = IsAnyOf<Take, Scatter>(node.op) && !marked(node.operands[1]);
  if (picks) marks[1] = builder_.AddValue(watched_.value(node.operands[1]));
  if (picks || IsAnyOf<Concat, Reshape, Strided>(node.op))
    return Mark(node.output, builder_.AddNode(node.op, marks));
  const bool pointwise = IsAnyOf<Activation, Binary, Clone, Elementwise>(node.op);
  ValueId any = AddFilled(builder_, type, pointwise ? 0 : 1);
  for (size_t k = 0; pointwise && k < marks.size(); ++k)
    any = Applied(builder_, ElementwiseKind::kOr, {any, marks[k]});
  Mark(node.output, any);
}

Batching::Result Batching::Finish(const std::vector<ValueId>& outputs,
                                  const std::vector<std::string>& names) && {
  if (!failure_.empty()) return {nullptr, failure_};
  std::vector<ValueId> twins;
  for (const ValueId output : outputs) {
    const auto found = places_.find(output);
    if (found != places_.end() && found->second.failure) return {nullptr, *found->second.failure};
    if (twins.size() < names.size()) {
      const Shape shape = watched_.type(output).shape;
      if (found == places_.end() || shape.empty() || shape[0] != samples_ ||
          (samples_ > 1 && found->second.axes != 1)) {
        return {nullptr, fmt::format("axis 0 of output {} does not count the samples",
                                     Quoted(names[twins.size()]))};
      }
    }
    twins.push_back(found->second.twin);
  }
  return {Rewriter(*std::move(builder_).Build(std::move(twins))).Run()};
}

}  // namespace convserve
