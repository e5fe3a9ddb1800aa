#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/graph/graph.h"
#include "server/models/onnx/symbol.h"

namespace convserve::onnx {

// The graph being built, and the inputs of the node being added to it. Reading an input refuses one
// that is left out or of the wrong kind.
class Context {
 public:
  // `bytes` bounds what is computed from constants.
  explicit Context(int64_t bytes);

  // Null for an input that is left out.
  void SetInputs(std::vector<const Symbol*> inputs) { inputs_ = std::move(inputs); }

  size_t count() const { return inputs_.size(); }
  bool Has(size_t input) const { return input < count() && inputs_[input] != nullptr; }
  const Symbol& operator[](size_t input) const;
  // Null unless it is one. No other function accepts such an input.
  const PartOfGelu* GeluPart(size_t input) const {
    return Has(input) ? std::get_if<PartOfGelu>(inputs_[input]) : nullptr;
  }
  Shape ShapeOf(size_t input) const;
  Element ElementOf(size_t input) const;
  // Whether it is the same for every call with these input shapes.
  bool IsKnown(size_t input) const;
  // Whether the node is shape arithmetic: all inputs are known, and one is no weight.
  bool IsArithmetic() const;

  Symbol Unchanged(size_t input);
  ValueId Tensor(size_t input);
  // Numbers that the node only moves about, or takes as the shape of its result.
  Numbers Passed(size_t input);
  // Numbers that it computes with, which therefore enter `arithmetic`.
  Numbers Known(size_t input);
  Shape Integers(size_t input) { return ToIntegers(Known(input)); }
  double Scalar(size_t input);
  static Shape ToIntegers(const Numbers& numbers);

  Symbol Add(const Literal& literal);
  // Zeros, if the limit allows.
  Numbers Make(Element element, Shape shape);
  ValueId AddFilled(DType dtype, Shape shape, double value);

  GraphBuilder builder;
  Hasher arithmetic;
  // A node works along axis 0. Where that has size 1, the graph cannot show it.
  bool mixes_samples = false;
  // The results that are another value times a number.
  absl::flat_hash_map<ValueId, std::pair<ValueId, double>> multiples;

 private:
  std::vector<const Symbol*> inputs_;
  const int64_t most_bytes_;
  int64_t bytes_ = 0;
};

// An axis of `rank` that may count from the end, counted from the start.
int64_t FromTheStart(int64_t axis, size_t rank);
// The same for several, none of which may repeat.
Shape FromTheStart(Shape axes, size_t rank);

// The elements under axes [first, end).
int64_t Product(const Shape& shape, size_t first, size_t end);

}  // namespace convserve::onnx
