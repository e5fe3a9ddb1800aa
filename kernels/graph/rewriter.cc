#include "kernels/graph/rewriter.h"

namespace convserve {

GraphPointer Rewriter::Run() && {
  std::vector<bool> live(graph.values.size());
  for (const ValueId output : graph.outputs) live[output] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!live[node->output]) continue;
    for (const ValueId operand : node->operands) live[operand] = true;
  }

  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    renamed_[graph.inputs[i]] = AddInput(i, graph.values[graph.inputs[i]].type);
  }
  for (const Node& node : graph.nodes) {
    if (!live[node.output]) continue;
    builder.SetLabel(graph.values[node.output].label);
    renamed_[node.output] = AddNode(node);
  }
  std::vector<ValueId> outputs = graph.outputs;
  for (ValueId& output : outputs) {
    builder.SetLabel(graph.values[output].label);
    output = AddOutput(output);
  }
  return std::move(builder).Build(std::move(outputs));
}

ValueId Rewriter::Renamed(ValueId value) {
  if (!renamed_[value]) renamed_[value] = AddConstant(graph.values[value]);
  return *renamed_[value];
}

std::vector<ValueId> Rewriter::Renamed(std::vector<ValueId> values) {
  for (ValueId& value : values) value = Renamed(value);
  return values;
}

}  // namespace convserve
