#include "kernels/graph/graph.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

Digest StructureOf(const Graph& graph) {
  Hasher hasher;
  hasher.Add(graph.reach, graph.inputs, graph.outputs, graph.values.size());
  for (ValueId value = 0; value < graph.values.size(); ++value) hasher.Add(graph.TypeAt(value, 1));
  for (const Node& node : graph.nodes) {
    AddOp(hasher, node.op);
    hasher.Add(node.operands, node.output);
  }
  return hasher.Finish();
}

void CheckMultiplyAdds(double count) {
  if (count > kMaxMultiplyAdds) {
    Refuse("the request needs {:.3g} multiply-adds; the limit is {:.0g}", count, kMaxMultiplyAdds);
  }
}

}  // namespace

void CheckOutputBytes(int64_t bytes) {
  if (bytes > kMaxOutputBytes) {
    Refuse("the outputs would take {} or more; the limit is {}", BytesToString(bytes),
           BytesToString(kMaxOutputBytes));
  }
}

int64_t Graph::RowsOf(const TensorType& input) const {
  if (reach == Reach::kElement) return input.elements();
  return reach == Reach::kSample ? input.batch() : 1;
}

TensorType Graph::TypeAt(ValueId value, int64_t rows) const {
  TensorType type = values[value].type;
  if (values[value].constant || reach == Reach::kWholeBatch) return type;
  if (reach == Reach::kElement) return {type.dtype, {rows}};
  type.shape[0] = rows * values[value].per_sample;
  return type;
}

void Graph::CheckRunnable(int64_t rows) const {
  CheckMultiplyAdds(row_multiply_adds * static_cast<double>(rows));
  for (ValueId value = 0; value < values.size() && rows > 0; ++value) {
    const TensorType type = TypeAt(value, rows);
    CheckSize("a result", type);
    if (type.elements() == 0) {
      Refuse("a tensor in the graph is {}; only an axis of independent samples may be empty",
             ToString(type));
    }
  }
  int64_t bytes = 0;
  for (const ValueId output : outputs) CheckOutputBytes(bytes += RowBytes(output) * rows);
}

int64_t Graph::ConstantBytes() const {
  std::set<const Constant*> seen;
  int64_t bytes = 0;
  for (const Value& value : values) {
    if (value.constant && seen.insert(value.constant.get()).second) bytes += value.type.bytes();
  }
  return bytes;
}

ValueId GraphBuilder::AddValue(Value value) {
  graph_.values.push_back(std::move(value));
  return graph_.values.size() - 1;
}

ValueId GraphBuilder::AddInput(TensorType type) {
  CheckSize("input", type);
  return graph_.inputs.emplace_back(AddValue({std::move(type), nullptr}));
}

ValueId GraphBuilder::AddConstant(std::shared_ptr<const Constant> constant) {
  TensorType type = constant->type;
  return AddValue({std::move(type), std::move(constant)});
}

ValueId GraphBuilder::AddDerived(const TensorType& type, std::span<const double> numbers) {
  constexpr int64_t kMostBytes = 16 << 20;
  derived_bytes_ += type.bytes();
  if (derived_bytes_ > kMostBytes) {
    Refuse("the constants worked out for the graph's nodes are past the limit of {}",
           BytesToString(kMostBytes));
  }
  return AddConstant(FromNumbers(type, numbers));
}

ValueId GraphBuilder::AddNode(Op op, std::vector<ValueId> operands) {
  if (graph_.nodes.size() == most_nodes_) {
    Refuse("the graph is past the limit of {} nodes", most_nodes_);
  }
  Signature signature =
      std::visit([&](const auto& attributes) { return attributes.Infer(types(operands)); }, op);
  CheckSize("output", signature.output);
  const size_t varying = signature.varying_operands;
  const ValueId output = AddOrFold(op, operands, std::move(signature));
  Node node{std::move(op), std::move(operands), output, varying};
  if (!is_constant(output)) graph_.nodes.push_back(node);
  if (observer_) observer_(node);
  return output;
}

ValueId GraphBuilder::AddOrFold(const Op& op, const std::vector<ValueId>& operands,
                                Signature signature) {
  std::vector<Value> constants;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (graph_.values[operands[i]].constant) {
      constants.push_back(graph_.values[operands[i]]);
    } else if (i >= signature.varying_operands) {
      Refuse("operand {} must be a constant, since it is a weight or a bias", i);
    }
  }
  if (const auto* quantized = std::get_if<QuantizedConv2d>(&op);
      quantized && operands.size() == 3) {
    quantized->CheckBias(types(operands), constants.back().view());
  }
  const auto is_empty = [](const Value& value) { return value.type.elements() == 0; };
  if (folder_ && signature.output.elements() == 0 && std::ranges::any_of(constants, is_empty)) {
    return AddConstant(MakeConstant(signature.output, ""));
  }
  if (constants.size() == operands.size()) {
    if (std::holds_alternative<Reshape>(op)) {
      return AddValue({signature.output, constants[0].constant});
    }
    if (folder_) return AddConstant(folder_(op, constants, signature));
  }
  multiply_adds_ += signature.multiply_adds;
  int64_t per_sample = 0;
  graph_.reach = std::max(graph_.reach, ReachOf(op, signature, operands, per_sample));
  return AddValue({std::move(signature.output), nullptr, label_, std::max<int64_t>(per_sample, 1)});
}

// Rows are independent only if each varying operand has as many for each sample as the output, and
// each constant is the same for all of them.
Reach GraphBuilder::ReachOf(const Op& op, const Signature& signature,
                            const std::vector<ValueId>& operands, int64_t& per_sample) const {
  const Shape& output = signature.output.shape;
  bool elements = signature.reach == Reach::kElement;
  bool samples = !output.empty();
  for (size_t i = 0; i < signature.varying_operands; ++i) {
    const Value& value = graph_.values[operands[i]];
    const TensorType& type = value.type;
    const bool repeats = signature.broadcasts && type.shape.size() < output.size();
    if (value.constant) {
      elements = elements && signature.broadcasts && type.elements() == 1;
      samples = samples && signature.broadcasts && (repeats || type.batch() == 1);
      continue;
    }
    elements = elements && (!signature.broadcasts || type == signature.output);
    samples = samples && !repeats && !type.shape.empty();
    if (std::holds_alternative<Reshape>(op)) {
      const int64_t each = value.per_sample * type.row_elements();
      per_sample = each / signature.output.row_elements();
      return samples && each % signature.output.row_elements() == 0 ? Reach::kSample
                                                                    : Reach::kWholeBatch;
    }
    samples =
        samples && type.batch() == output[0] && (per_sample == 0 || per_sample == value.per_sample);
    per_sample = value.per_sample;
  }
  if (per_sample > 0 && elements) return Reach::kElement;
  return per_sample > 0 && samples ? std::max(signature.reach, Reach::kSample) : Reach::kWholeBatch;
}

std::optional<Node> GraphBuilder::producer(ValueId value) const {
  const auto found = std::ranges::lower_bound(graph_.nodes, value, {}, &Node::output);
  if (found == graph_.nodes.end() || found->output != value) return std::nullopt;
  return *found;
}

// Inputs that never meet must still be cut into the same rows.
Reach GraphBuilder::ReachOfInputs() const {
  const std::vector<TensorType> inputs = types(graph_.inputs);
  const auto all = [&](const auto& test) { return std::ranges::all_of(inputs, test); };
  if (graph_.reach == Reach::kElement &&
      all([&](const TensorType& input) { return input.shape == inputs[0].shape; })) {
    return Reach::kElement;
  }
  const bool samples = all([&](const TensorType& input) {
    return !input.shape.empty() && input.batch() == inputs[0].batch();
  });
  return samples ? Reach::kSample : Reach::kWholeBatch;
}

std::vector<TensorType> GraphBuilder::types(const std::vector<ValueId>& values) const {
  std::vector<TensorType> result;
  result.reserve(values.size());
  for (const ValueId value : values) result.push_back(type(value));
  return result;
}

GraphPointer GraphBuilder::Build(std::vector<ValueId> outputs) && {
  if (graph_.inputs.empty()) Refuse("the graph has no input");
  folder_ = nullptr;
  observer_ = nullptr;
  std::vector<bool> unclaimed(graph_.values.size());
  for (const Node& node : graph_.nodes) unclaimed[node.output] = true;
  for (ValueId& output : outputs) {
    if (unclaimed[output]) {
      unclaimed[output] = false;
    } else {
      SetLabel(graph_.values[output].label);
      output = AddNode(Clone{type(output).dtype, type(output).format}, {output});
    }
  }
  graph_.reach = std::max(graph_.reach, ReachOfInputs());
  for (const TensorType& output : types(outputs)) {
    if (output.bytes() > kMaxOutputBytes) {
      Refuse("the output would be {}: {} elements, {}; the limit is {}", ToString(output),
             output.elements(), BytesToString(output.bytes()), BytesToString(kMaxOutputBytes));
    }
  }
  CheckMultiplyAdds(multiply_adds_);
  graph_.row_multiply_adds = multiply_adds_ / std::max<double>(graph_.rows(), 1);
  graph_.outputs = std::move(outputs);
  graph_.structure = StructureOf(graph_);
  Hasher hasher;
  hasher.Add(graph_.structure);
  for (const Value& value : graph_.values) {
    if (value.constant) hasher.Add(value.constant->id);
  }
  graph_.digest = hasher.Finish();
  return std::make_shared<const Graph>(std::move(graph_));
}

}  // namespace convserve
