#include <utility>

#include "kernels/graph/passes/editor.h"

namespace convserve {
namespace {

void FuseResidual(Editor& editor, Node& node) {
  const auto* binary = std::get_if<Binary>(&node.op);
  if (binary == nullptr || binary->kind != BinaryKind::kAdd) return;
  const std::vector<Value>& values = editor.graph.values;
  for (const int side : {0, 1}) {
    const Node* conv = editor.Sole<Conv2d>(node.operands[side]);
    const Value& residual = values[node.operands[1 - side]];
    if (conv == nullptr || std::get<Conv2d>(conv->op).activation != ActivationFunction{} ||
        residual.constant || residual.type != values[node.output].type ||
        residual.type != values[conv->output].type) {
      continue;
    }
    std::vector<ValueId> operands = conv->operands;
    operands.insert(operands.begin() + 1, node.operands[1 - side]);
    node = {ResidualConv2d{std::get<Conv2d>(conv->op)}, std::move(operands), node.output};
    return;
  }
}

ActivationFunction& SlotOf(Conv2d& op) { return op.activation; }
ActivationFunction& SlotOf(ResidualConv2d& op) { return op.conv.activation; }
ActivationFunction& SlotOf(Affine& op) { return op.activation; }

template <typename Host>
void FuseActivation(const Editor& editor, Node& node) {
  const auto* activation = std::get_if<Activation>(&node.op);
  const Node* host = activation != nullptr ? editor.Sole<Host>(node.operands[0]) : nullptr;
  if (host == nullptr) return;
  Host op = std::get<Host>(host->op);
  if (std::exchange(SlotOf(op), activation->function) != ActivationFunction{}) return;
  node = {op, host->operands, node.output};
}

}  // namespace

GraphPointer Fuse(const Graph& graph) {
  Editor editor(graph);
  for (Node& node : editor.graph.nodes) {
    FuseResidual(editor, node);
    FuseActivation<Conv2d>(editor, node);
    FuseActivation<ResidualConv2d>(editor, node);
    FuseActivation<Affine>(editor, node);
  }
  return editor.Finish();
}

}  // namespace convserve
