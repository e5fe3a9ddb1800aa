#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "kernels/graph/passes/editor.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

using Numbers = std::vector<double>;

// What a node multiplies each channel by, and then adds to it.
struct Scaling {
  Numbers scale;
  Numbers shift;
};

bool IsPerChannel(const Value& value, int64_t channels) {
  const Shape& shape = value.type.shape;
  return value.constant &&
         (value.type.elements() == 1 || (value.type.elements() == channels && shape.size() >= 3 &&
                                         shape[shape.size() - 3] == channels));
}

// Of a node whose operand `varying` is an image, and which keeps its type.
std::optional<Scaling> AsScaling(const Graph& graph, const Node& node, size_t varying) {
  const auto operand = [&](size_t i) -> const Value& { return graph.values[node.operands[i]]; };
  if (const auto* affine = std::get_if<Affine>(&node.op)) {
    if (affine->activation != ActivationFunction{}) return {};
    return {{ToNumbers(operand(1).view()), ToNumbers(operand(2).view())}};
  }
  const auto* binary = std::get_if<Binary>(&node.op);
  const int64_t channels = operand(varying).type.channels();
  if (binary == nullptr ||
      (binary->kind != BinaryKind::kAdd && binary->kind != BinaryKind::kMultiply) ||
      !IsPerChannel(operand(1 - varying), channels)) {
    return {};
  }
  Numbers numbers = ToNumbers(operand(1 - varying).view());
  numbers.resize(channels, numbers.front());
  if (binary->kind == BinaryKind::kAdd) return {{Numbers(channels, 1), numbers}};
  return {{numbers, Numbers(channels)}};
}

// False for NaN too.
bool AllFit(const Numbers& numbers, DType dtype) {
  const double limit = dtype == DType::kFloat16 ? 65504 : 1e38;
  return std::ranges::all_of(numbers, [&](double number) { return std::abs(number) <= limit; });
}

// Whether float16 would keep few bits of even the largest.
bool Underflows(const Numbers& numbers, DType dtype) {
  double largest = 0;
  for (const double number : numbers) largest = std::max(largest, std::abs(number));
  return dtype == DType::kFloat16 && largest > 0 && largest < 0x1p-12;
}

// Null if a filter's products are too large or too small for the dtype.
std::shared_ptr<const Constant> Scaled(const Value& weight, const Numbers& scale) {
  const TensorType filter{weight.type.dtype, {weight.type.row_elements()}};
  std::string bytes;
  for (size_t k = 0; k < scale.size(); ++k) {
    Numbers numbers = ToNumbers({filter, weight.view().data + k * filter.bytes()});
    for (double& number : numbers) number *= scale[k];
    if (!AllFit(numbers, filter.dtype) || Underflows(numbers, filter.dtype)) return nullptr;
    bytes += NumbersToBytes("weight", numbers, filter.dtype);
  }
  return MakeConstant(weight.type, std::move(bytes));
}

// In the weight's dtype, which cuDNN needs to stay in 16 bits, if that holds the bias exactly or
// rounds it no more than the weights just were. Otherwise in float32.
std::shared_ptr<const Constant> Bias(const Numbers& bias, DType dtype, bool may_round) {
  const TensorType type{dtype, {std::ssize(bias)}};
  if (AllFit(bias, dtype)) {
    auto narrow = FromNumbers(type, bias);
    const auto* data = reinterpret_cast<const std::byte*>(narrow->bytes.data());
    if (may_round || ToNumbers({type, data}) == bias) return narrow;
  }
  return FromNumbers(type.With(DType::kFloat32), bias);
}

// `copies` counts the bytes of weights and biases that may still be made.
void FoldScaling(Editor& editor, Node& node, int64_t& copies) {
  const Graph& graph = editor.graph;
  const size_t varying =
      std::holds_alternative<Binary>(node.op) && graph.values[node.operands[0]].constant ? 1 : 0;
  const Node* conv = editor.Sole<Conv2d>(node.operands[varying]);
  if (conv == nullptr || std::get<Conv2d>(conv->op).activation != ActivationFunction{} ||
      graph.values[conv->output].type != graph.values[node.output].type) {
    return;
  }
  std::vector<ValueId> operands = conv->operands;
  const Value weight = graph.values[operands[1]];
  const TensorType bias_type{DType::kFloat32, {weight.type.shape[0]}};
  auto scaling = bias_type.bytes() <= copies ? AsScaling(graph, node, varying) : std::nullopt;
  if (!scaling) return;
  copies -= bias_type.bytes();
  auto& [scale, bias] = *scaling;
  if (operands.size() == 3) {
    const Numbers before = ToNumbers(graph.values[operands[2]].view());
    for (size_t k = 0; k < bias.size(); ++k) bias[k] += before[k] * scale[k];
  }
  if (!AllFit(bias, bias_type.dtype)) return;
  const bool rescales = std::ranges::count(scale, 1) != std::ssize(scale);
  if (rescales) {
    if (weight.type.bytes() > copies) return;
    copies -= weight.type.bytes();
    auto scaled = Scaled(weight, scale);
    if (!scaled) return;
    operands[1] = editor.AddConstant(std::move(scaled));
  }
  const DType dtype = weight.type.dtype;
  const bool may_round = rescales && graph.values[operands.back()].type.dtype == dtype;
  node = {conv->op,
          {operands[0], operands[1], editor.AddConstant(Bias(bias, dtype, may_round))},
          node.output};
}

}  // namespace

GraphPointer FoldIntoWeights(const Graph& graph) {
  Editor editor(graph);
  // A weight that many nodes share, or a long chain of scalings, would be copied for each.
  int64_t copies = 2 * graph.ConstantBytes() + (1 << 20);
  for (Node& node : editor.graph.nodes) FoldScaling(editor, node, copies);
  return editor.Finish();
}

}  // namespace convserve
