#include <cmath>
#include <numbers>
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
    if (const Match inner = Undo({Kind::kSigmoid}, gate)) {
      if (inner == x) return {{Kind::kSilu, 1}};
      const auto [factors, beta] = Factorise(*inner);
      if (factors == std::vector{x} && std::isnormal(static_cast<float>(beta)))
        return {{Kind::kSilu, static_cast<float>(beta)}};
    }
    if (Undo({Kind::kSoftplus, 1, 20}, Undo({Kind::kTanh}, gate)) == x) return {{Kind::kMish}};
    if (Undo({Kind::kHardsigmoid, 1.0F / 6, 0.5F}, gate) == x || UndoRamp(UndoSixth(gate)) == x) {
      return {{Kind::kHardswish}};
    }
    return {};
  }

  // x (1 + erf(x / sqrt 2)) / 2, with the factors in any order.
  Match UndoGelu(const Node& node) const {
    Term whole;
    if (!Split(node, whole) || whole.factors.size() != 2 || whole.scalar != 0.5) return {};
    for (const int side : {0, 1}) {
      const ValueId x = whole.factors[side];
      const Match sum = Undo(BinaryKind::kAdd, 1, whole.factors[1 - side]);
      const Node* erf = sum ? editor_.Sole<Elementwise>(*sum) : nullptr;
      if (erf == nullptr || std::get<Elementwise>(erf->op).kind != ElementwiseKind::kErf) continue;
      const auto [factors, scalar] = Factorise(erf->operands[0]);
      const DType dtype = editor_.graph.values[x].type.dtype;
      const double slack = dtype == DType::kFloat32   ? 0x1p-23
                           : dtype == DType::kFloat16 ? 0x1p-10
                                                      : 0x1p-7;
      if (factors == std::vector{x} && std::abs(scalar * std::numbers::sqrt2 - 1) <= slack)
        return x;
    }
    return {};
  }

  // d / sqrt(mean(d * d) + epsilon), where d is x - mean(x).
  std::optional<Node> AsNormalize(const Node& node) const {
    const Node* offset = Arithmetic(BinaryKind::kSubtract, node.operands[0]);
    const Match root = Undo({Kind::kSqrt}, node.operands[1]);
    const Node* sum = root ? Arithmetic(BinaryKind::kAdd, *root) : nullptr;
    if (std::get<Binary>(node.op).kind != BinaryKind::kDivide || offset == nullptr ||
        sum == nullptr)
      return {};
    const Node* mean = editor_.Producer<Reduce>(offset->operands[1]);
    const Node* variance = editor_.Producer<Reduce>(sum->operands[0]);
    const std::optional<double> epsilon = Scalar(sum->operands[1]);
    if (mean == nullptr || variance == nullptr || !epsilon ||
        mean->operands[0] != offset->operands[0])
      return {};
    const Node* square = Arithmetic(BinaryKind::kMultiply, variance->operands[0]);
    const int64_t axis = std::get<Reduce>(mean->op).axis;
    for (const Node* one : {mean, variance}) {
      const auto& op = std::get<Reduce>(one->op);
      if (op.kind != ReduceKind::kMean || op.axis != axis) return {};
    }
    if (square == nullptr) return {};
    // Some exporters subtract the mean twice.
    for (const ValueId factor : square->operands) {
      const Node* other = Arithmetic(BinaryKind::kSubtract, factor);
      if (other == nullptr || other->operands != offset->operands) return {};
    }
    return Node{Normalize{axis, static_cast<float>(*epsilon)}, {offset->operands[0]}, node.output};
  }

 private:
  // A product of tensors and a number.
  struct Term {
    std::vector<ValueId> factors;
    double scalar = 1;
  };

  std::optional<double> Scalar(ValueId id) const {
    const Value& value = editor_.graph.values[id];
    if (!value.constant || value.type.elements() != 1) return {};
    return ToNumbers(value.view())[0];
  }

  bool Is(ValueId id, double scalar) const { return Scalar(id) == scalar; }

  const Node* Arithmetic(BinaryKind kind, ValueId value) const {
    const Node* node = editor_.Producer<Binary>(value);
    return node != nullptr && std::get<Binary>(node->op).kind == kind ? node : nullptr;
  }

  // Multiplies `term` by what the node computes, if that is a product. It looks one node further.
  bool Split(const Node& node, Term& term, bool deeper = true) const {
    const BinaryKind kind = std::get<Binary>(node.op).kind;
    const std::optional<double> divisor =
        kind == BinaryKind::kDivide ? Scalar(node.operands[1]) : std::nullopt;
    if (kind != BinaryKind::kMultiply && !divisor) return false;
    if (divisor) term.scalar /= *divisor;
    for (const ValueId operand : std::span(node.operands).first(divisor ? 1 : 2)) {
      const Node* inner = deeper ? editor_.Sole<Binary>(operand) : nullptr;
      if (const std::optional<double> scalar = Scalar(operand)) {
        term.scalar *= *scalar;
      } else if (inner == nullptr || !Split(*inner, term, false)) {
        term.factors.push_back(operand);
      }
    }
    return true;
  }

  Term Factorise(ValueId value) const {
    Term term;
    const Node* node = editor_.Sole<Binary>(value);
    if (node == nullptr || !Split(*node, term, false)) term.factors = {value};
    return term;
  }

  const Editor& editor_;
};

bool IsProduct(const Node& node) { return std::get<Binary>(node.op).kind == BinaryKind::kMultiply; }

void Recognise(Editor& editor, Node& node) {
  const Matcher matcher(editor);
  std::optional<Node> found = matcher.AsNormalize(node);
  if (const Match x = matcher.UndoGelu(node))
    found = {Activation{{Kind::kGelu}}, {*x}, node.output};
  if (found &&
      editor.graph.values[found->operands[0]].type == editor.graph.values[node.output].type) {
    node = *std::move(found);
    return;
  }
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
