#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernels/graph/algebra.h"
#include "kernels/graph/batching.h"

namespace convserve::onnx {

// What a DequantizeLinear with constant parameters read.
struct Dequantized {
  ValueId levels;
  std::vector<float> scales;  // one, or one for each index of `axis`
  std::vector<int32_t> zero_points;
  int64_t axis;
};

// An integer convolution whose result became floats, ready to be requantized instead.
struct IntegerSums {
  QuantizedConv2d op;
  std::vector<ValueId> operands;
};

// The graph being built, and the inputs of the node being added to it. Reading an input refuses one
// that is left out or of the wrong kind.
class Context {
 public:
  // With `samples` above 0, each input has that many on axis 0, and `batching` follows them.
  Context(const Folder& folder, int64_t samples);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  ValueId AddInput(const TensorType& type);
  // For the next node. An input that is left out has no value.
  void Begin(std::shared_ptr<const std::string> label, std::vector<std::optional<ValueId>> inputs);

  size_t count() const { return inputs_.size(); }
  bool Has(size_t input) const { return input < count() && inputs_[input]; }
  ValueId operator[](size_t input) const;
  std::optional<ValueId> Optional(size_t input) const {
    return Has(input) ? inputs_[input] : std::nullopt;
  }
  Shape ShapeOf(size_t input) const { return builder.type((*this)[input]).shape; }
  DType DTypeOf(size_t input) const { return builder.type((*this)[input]).dtype; }
  // Whether it is the same for every call with these input shapes.
  bool IsKnown(size_t input) const { return builder.is_constant((*this)[input]); }

  // A known input as the shape of a result, which the number of samples may be part of.
  Shape Sizes(size_t input) const;
  // A known input that decides what the node computes. Integers are kept within 2^62.
  Shape Integers(size_t input);
  std::vector<double> Numbers(size_t input);
  double Scalar(size_t input);
  // What those three do beside reading: if the number of samples is in it, there is no batching.
  void NoteParameter(size_t input);
  // From `attribute` if the file has that, and else from the input, if there is one.
  Shape List(const std::optional<Shape>& attribute, size_t input);

  // Refuses known indices that are outside `size` items, and has each call check others.
  void CheckIndices(ValueId indices, int64_t size);

  bool CountsSamples(ValueId value) const { return batching && batching->CountsSamples(value); }

  GraphBuilder builder;
  std::optional<Batching> batching;
  // bool tensors of which no element may be true, and what is wrong with a call where one is.
  std::vector<std::pair<ValueId, std::string>> checks;
  absl::flat_hash_map<ValueId, Dequantized> dequantized;
  std::map<ValueId, IntegerSums> sums;

 private:
  Value Known(size_t input) const;

  std::shared_ptr<const std::string> label_;
  std::vector<std::optional<ValueId>> inputs_;
};

// An axis of `rank` that may count from the end, counted from the start.
int64_t FromTheStart(int64_t axis, size_t rank);
// The same for several, none of which may repeat.
Shape FromTheStart(Shape axes, size_t rank);
// From `first` to the last of `rank`.
Shape AxesFrom(int64_t first, size_t rank);

void CheckLength(std::string_view list, size_t length, size_t expected);

}  // namespace convserve::onnx
