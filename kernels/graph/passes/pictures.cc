#include <algorithm>
#include <string>
#include <vector>

#include "kernels/graph/lowering.h"
#include "kernels/graph/passes/editor.h"

namespace convserve {
namespace {

constexpr int64_t kMostChannels = 4;

// The nodes from a picture to a convolution, each of which works on one element at a time.
struct Chain {
  std::vector<const Node*> nodes;  // the last first
  ValueId picture;
  bool interleaved = false;  // The picture's shape is N, H, W, C, and a Reshape turns it.
};

// Whether it varies along no axis of an image but `axis`.
bool IsPerChannel(const Value& value, size_t axis, int64_t channels) {
  const Shape& shape = value.type.shape;
  return value.constant && shape.size() <= 4 &&
         (value.type.elements() == 1 ||
          (value.type.elements() == channels && shape.size() + axis >= 4 &&
           shape[shape.size() + axis - 4] == channels));
}

// Adds the node that computes `chain.picture`, if it may join.
bool Extend(const Editor& editor, int64_t channels, Chain& chain) {
  const std::vector<Value>& values = editor.graph.values;
  const TensorType& type = values[chain.picture].type;
  const auto join = [&](const Node* node, size_t operand) {
    if (values[node->operands[operand]].constant) return false;
    chain.nodes.push_back(node);
    chain.picture = node->operands[operand];
    return true;
  };
  for (const Node* node :
       {editor.Sole<Clone>(chain.picture), editor.Sole<Activation>(chain.picture),
        chain.interleaved ? nullptr : editor.Sole<Affine>(chain.picture)}) {
    if (node != nullptr) return join(node, 0);
  }
  if (const Node* node = editor.Sole<Binary>(chain.picture)) {
    const size_t side = values[node->operands[0]].constant ? 1 : 0;
    return values[node->operands[side]].type.shape == type.shape &&
           IsPerChannel(values[node->operands[1 - side]], chain.interleaved ? 3 : 1, channels) &&
           join(node, side);
  }
  const Node* node = editor.Sole<Reshape>(chain.picture);
  if (node == nullptr || chain.interleaved || type.format != Format::kChannelsLast) return false;
  const TensorType pixels{type.dtype, {type.batch(), type.height(), type.width(), channels}};
  return chain.interleaved = values[node->operands[0]].type == pixels && join(node, 0);
}

// What the chain makes of a picture of one line, which holds every level in every channel.
Value TableOf(const Graph& graph, const Chain& chain, int64_t channels, const Folder& folder) {
  constexpr int64_t kLevels = Lookup::kLevels;
  std::string levels(channels * kLevels, 0);
  for (size_t i = 0; i < levels.size(); ++i) {
    levels[i] = static_cast<char>(chain.interleaved ? i / channels : i % kLevels);
  }
  GraphBuilder builder(folder);
  const Shape line =
      chain.interleaved ? Shape{1, 1, kLevels, channels} : Shape{1, channels, 1, kLevels};
  ValueId value = builder.AddConstant(MakeConstant({DType::kUInt8, line}, levels));
  for (auto node = chain.nodes.rbegin(); node != chain.nodes.rend(); ++node) {
    Op op = (*node)->op;
    if (auto* reshape = std::get_if<Reshape>(&op)) {
      reshape->tail = {channels, 1, kLevels};
      value = InFormat(builder, value, Format::kContiguous);
    }
    std::vector<ValueId> operands = (*node)->operands;
    for (ValueId& operand : operands) {
      operand = graph.values[operand].constant ? builder.AddValue(graph.values[operand]) : value;
    }
    value = builder.AddNode(std::move(op), std::move(operands));
  }
  return builder.value(AddReshape(builder, value, {channels, kLevels}));
}

// `weight` with zeros in its channels up to `depth`.
std::shared_ptr<const Constant> Deepened(const Value& weight, int64_t depth) {
  TensorType type = weight.type;
  const int64_t channel_bytes = AxisSplit(type, 1).inner * SizeOf(type.dtype);
  const int64_t run = type.channels() * channel_bytes;
  std::string bytes;
  for (int64_t at = 0; at < type.bytes(); at += run) {
    bytes.append(weight.constant->bytes, at, run).append(depth * channel_bytes - run, 0);
  }
  type.shape[1] = depth;
  return MakeConstant(type, std::move(bytes));
}

void LookUp(Editor& editor, Node& conv, PictureDepth depth_of, const Folder& folder) {
  Graph& graph = editor.graph;
  const TensorType input = graph.values[conv.operands[0]].type;
  const int64_t channels = input.channels();
  if (channels > kMostChannels) return;
  Chain chain{.picture = conv.operands[0]};
  while (Extend(editor, channels, chain)) {
  }
  if (graph.values[chain.picture].type.dtype != DType::kUInt8) return;
  if (chain.interleaved && graph.values[chain.picture].type.format != Format::kContiguous) return;

  const int64_t depth = depth_of(input.dtype, channels);
  const Value table = TableOf(graph, chain, channels, folder);
  conv.operands[1] = editor.AddConstant(Deepened(graph.values[conv.operands[1]], depth));
  const auto overwrite = [&](const Node* node, Op op, std::vector<ValueId> operands) {
    graph.nodes[node - graph.nodes.data()] = {std::move(op), std::move(operands), node->output};
    return node->output;
  };
  if (chain.interleaved) {
    const Reshape turn{{channels, input.height(), input.width()}, Format::kChannelsLast};
    chain.picture = overwrite(chain.nodes.back(), turn, {chain.picture});
  }
  graph.values.push_back(table);
  overwrite(chain.nodes.front(), Lookup{depth}, {chain.picture, graph.values.size() - 1});
}

}  // namespace

GraphPointer LookUpPictures(const Graph& graph, PictureDepth depth, const Folder& folder) {
  Editor editor(graph);
  for (Node& node : editor.graph.nodes) {
    const auto* conv = std::get_if<Conv2d>(&node.op);
    if (conv != nullptr && conv->convolution.groups == 1) LookUp(editor, node, depth, folder);
  }
  return editor.Finish();
}

}  // namespace convserve
