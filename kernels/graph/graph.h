#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/ops/op.h"
#include "kernels/tensor/digest.h"
#include "kernels/tensor/tensor.h"

namespace convserve {

inline constexpr size_t kMaxNodes = 10'000;
inline constexpr int64_t kMaxOutputBytes = int64_t{1} << 30;
inline constexpr double kMaxMultiplyAdds = 1e13;

// Refuses a call whose outputs together are past kMaxOutputBytes.
void CheckOutputBytes(int64_t bytes);

using ValueId = size_t;

struct Value {
  TensorType type;                           // A constant's may be a reshaping of its own.
  std::shared_ptr<const Constant> constant;  // null for inputs and the outputs of nodes
  // For messages: the part of a model's file that computes it. It may be null.
  std::shared_ptr<const std::string> label = nullptr;
  int64_t per_sample = 1;  // how much of axis 0 each sample takes, in a graph that has samples

  Tensor view() const { return {type, reinterpret_cast<const std::byte*>(constant->bytes.data())}; }
};

struct Node {
  Op op;
  std::vector<ValueId> operands;
  ValueId output;
  size_t varying_operands = 1;  // as in Signature
};

// A validated computation, with its nodes in running order. Made by GraphBuilder.
//
// Work is counted in rows, the smallest pieces that can be computed apart. `reach` says what a row
// is: an element, a sample, or the whole request. The rows of graphs with equal digests can be
// joined or split at will.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Reach reach = Reach::kElement;
  double row_multiply_adds = 0;
  bool tunable = false;  // Whether it will run often enough for timing its steps to pay.
  uint64_t owner = 0;    // See Device::Forget.
  Digest structure{};    // everything but the row count and the constants' bytes: names a plan
  Digest digest{};       // the structure and the constants: names a queue

  // The rows in the request that the graph was built for.
  int64_t rows() const { return RowsOf(values[inputs.front()].type); }
  // The rows in a request with this first input.
  int64_t RowsOf(const TensorType& input) const;
  // A value's type when the graph runs on `rows` rows.
  TensorType TypeAt(ValueId value, int64_t rows) const;
  int64_t RowBytes(ValueId value) const { return TypeAt(value, 1).bytes(); }
  // Refuses running on `rows` if that is past a limit, or if a value is empty though rows are not.
  void CheckRunnable(int64_t rows) const;
  // Of the distinct constants.
  int64_t ConstantBytes() const;
};

using GraphPointer = std::shared_ptr<const Graph>;

// Computes a node whose operands are all constants.
using Folder = std::function<std::shared_ptr<const Constant>(
    const Op& op, std::span<const Value> operands, const Signature& signature)>;

// Builds a graph, refusing each bad or oversized piece as it is added.
class GraphBuilder {
 public:
  // With a folder, a node whose operands are all constants gives a constant.
  explicit GraphBuilder(Folder folder = nullptr, size_t most_nodes = kMaxNodes)
      : folder_(std::move(folder)), most_nodes_(most_nodes) {}

  ValueId AddInput(TensorType type);
  ValueId AddConstant(std::shared_ptr<const Constant> constant);
  // A constant that a lowering works out from others. Many nodes may share those, so the total is
  // limited.
  ValueId AddDerived(const TensorType& type, std::span<const double> numbers);
  ValueId AddValue(Value value);
  ValueId AddNode(Op op, std::vector<ValueId> operands);
  // Is told of each node once it is added, even one that was folded.
  void SetObserver(std::function<void(const Node&)> observer) { observer_ = std::move(observer); }
  // For the outputs of the nodes that are added from now on.
  void SetLabel(std::shared_ptr<const std::string> label) { label_ = std::move(label); }

  Value value(ValueId value) const { return graph_.values[value]; }
  TensorType type(ValueId value) const { return graph_.values[value].type; }
  bool is_constant(ValueId value) const { return graph_.values[value].constant != nullptr; }
  // Nothing for an input or a constant.
  std::optional<Node> producer(ValueId value) const;
  std::vector<TensorType> types(const std::vector<ValueId>& values) const;

  // There must be an input. An output that is an input, a constant or a repeat becomes a copy.
  GraphPointer Build(std::vector<ValueId> outputs) &&;

 private:
  ValueId AddOrFold(const Op& op, const std::vector<ValueId>& operands, Signature signature);
  Reach ReachOf(const Op& op, const Signature& signature, const std::vector<ValueId>& operands,
                int64_t& per_sample) const;
  Reach ReachOfInputs() const;

  Folder folder_;
  size_t most_nodes_;
  Graph graph_;
  std::function<void(const Node&)> observer_;
  std::shared_ptr<const std::string> label_;
  int64_t derived_bytes_ = 0;
  double multiply_adds_ = 0;
};

}  // namespace convserve
