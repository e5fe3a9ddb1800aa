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

GraphPointer Optimise(const Graph& graph) {
  GraphPointer result = RecogniseActivations(graph);
  for (const auto pass : {MultiplyByWeights, FoldIntoWeights, KeepChannelsLast, Fuse})
    result = pass(*result);
  return result;
}

}  // namespace convserve
