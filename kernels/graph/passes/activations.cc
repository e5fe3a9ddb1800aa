#include <optional>

#include "kernels/graph/passes/editor.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

using Kind = ActivationKind;
using Match = std::optional<ValueId>;

constexpr ActivationFunction kRelu6{Kind::kHardtanh, 0, 6};

// Each function takes a pattern's result, and gives its operand if it matches.
class Matcher {
 public:
  explicit Matcher(const Editor& editor) : editor_(editor) {}

  Match Undo(ActivationFunction function, Match value) const {
    const Node* node = value ? editor_.Sole<Activation>(*value) : nullptr;
    if (node == nullptr || std::get<Activation>(node->op).function != function) return {};
    return node->operands[0];
  }

  Match Undo(BinaryKind kind, double scalar, Match value) const {
    const Node* node = value ? editor_.Sole<Binary>(*value) : nullptr;
    return node != nullptr ? Undo(kind, scalar, *node) : Match();
  }

  Match Undo(BinaryKind kind, double scalar, const Node& node) const {
    if (std::get<Binary>(node.op).kind != kind) return {};
    if (Is(node.operands[1], scalar)) return node.operands[0];
    return kind != BinaryKind::kDivide && Is(node.operands[0], scalar) ? node.operands[1] : Match();
  }

  template <typename Result>
  Match UndoSixth(const Result& result) const {
    const Match divided = Undo(BinaryKind::kDivide, 6, result);
    return divided ? divided : Undo(BinaryKind::kMultiply, 1.0F / 6, result);
  }

  // relu6(x + 3)
  Match UndoRamp(Match value) const { return Undo(BinaryKind::kAdd, 3, Undo(kRelu6, value)); }

  // The activation that x * gate is, if any.
  std::optional<ActivationFunction> Gated(ValueId x, Match gate) const {
    if (Undo({Kind::kSigmoid}, gate) == x) return {{Kind::kSilu, 1}};
    if (Undo({Kind::kSoftplus, 1, 20}, Undo({Kind::kTanh}, gate)) == x) return {{Kind::kMish}};
    if (Undo({Kind::kHardsigmoid, 1.0F / 6, 0.5F}, gate) == x || UndoRamp(UndoSixth(gate)) == x) {
      return {{Kind::kHardswish}};
    }
    return {};
  }

 private:
  bool Is(ValueId id, double scalar) const {
    const Value& value = editor_.graph.values[id];
    return value.constant && value.type.elements() == 1 && ToNumbers(value.view())[0] == scalar;
  }

  const Editor& editor_;
};

bool IsProduct(const Node& node) { return std::get<Binary>(node.op).kind == BinaryKind::kMultiply; }

void Recognise(Editor& editor, Node& node) {
  const Matcher matcher(editor);
  // A sixth of x * relu6(x + 3) is hardswish too.
  const Match whole = matcher.UndoSixth(node);
  const Node* product = whole ? editor.Sole<Binary>(*whole) : &node;
  if (product == nullptr || !IsProduct(*product)) return;
  for (const int side : {0, 1}) {
    const ValueId x = product->operands[side];
    const ValueId gate = product->operands[1 - side];
    std::optional<ActivationFunction> function;
    if (!whole) function = matcher.Gated(x, gate);
    if (whole && matcher.UndoRamp(gate) == x) function = {Kind::kHardswish};
    if (function && editor.graph.values[x].type == editor.graph.values[node.output].type) {
      node = {Activation{*function}, {x}, node.output};
      return;
    }
  }
}

}  // namespace

GraphPointer RecogniseActivations(const Graph& graph) {
  Editor editor(graph);
  for (Node& node : editor.graph.nodes) {
    if (std::holds_alternative<Binary>(node.op)) Recognise(editor, node);
  }
  return editor.Finish();
}

}  // namespace convserve
