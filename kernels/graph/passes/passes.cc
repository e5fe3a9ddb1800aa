#include "kernels/graph/passes/passes.h"

#include <optional>
#include <utility>

#include "kernels/graph/passes/editor.h"

namespace convserve {

Editor::Editor(const Graph& original)
    : graph(original), producers_(graph.values.size()), uses_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    producers_[node.output] = &node;
    for (const ValueId operand : node.operands) ++uses_[operand];
  }
  for (const ValueId output : graph.outputs) ++uses_[output];
}

ValueId Editor::AddConstant(std::shared_ptr<const Constant> constant) {
  TensorType type = constant->type;
  graph.values.push_back({std::move(type), std::move(constant)});
  return graph.values.size() - 1;
}

GraphPointer Editor::Finish() const {
  std::vector<bool> live(graph.values.size());
  for (const ValueId output : graph.outputs) live[output] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!live[node->output]) continue;
    for (const ValueId operand : node->operands) live[operand] = true;
  }

  GraphBuilder builder = Rebuilder();
  std::vector<std::optional<ValueId>> renamed(graph.values.size());
  const auto rename = [&](std::vector<ValueId> values) {
    for (ValueId& value : values) {
      if (!renamed[value]) renamed[value] = builder.AddValue(graph.values[value]);
      value = *renamed[value];
    }
    return values;
  };
  for (const ValueId input : graph.inputs) {
    renamed[input] = builder.AddInput(graph.values[input].type);
  }
  for (const Node& node : graph.nodes) {
    if (live[node.output]) renamed[node.output] = builder.AddNode(node.op, rename(node.operands));
  }
  std::vector<ValueId> outputs = rename(graph.outputs);
  return std::move(builder).Build(std::move(outputs));
}

GraphPointer Optimise(const Graph& graph) {
  GraphPointer result = RecogniseActivations(graph);
  for (const auto pass : {FoldIntoWeights, KeepChannelsLast, Fuse}) result = pass(*result);
  return result;
}

}  // namespace convserve
