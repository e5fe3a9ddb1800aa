#include <algorithm>
#include <map>
#include <utility>

#include "kernels/graph/lowering.h"
#include "kernels/graph/passes/editor.h"

namespace convserve {
namespace {

// Builds the graph anew. A value may come out in another format than it had, and is changed back
// only for those who need that.
class Relayout {
 public:
  explicit Relayout(const Graph& graph)
      : graph_(graph), renamed_(graph.values.size()), is_read_(graph.values.size()) {}

  GraphPointer Run() && {
    for (const ValueId input : graph_.inputs) renamed_[input] = builder_.AddInput(Before(input));
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (graph_.values[value].constant) renamed_[value] = builder_.AddValue(graph_.values[value]);
    }
    for (const Node& node : graph_.nodes) {
      for (const ValueId operand : node.operands) is_read_[operand] = true;
    }
    for (const Node& node : graph_.nodes) {
      renamed_[node.output] =
          std::visit([&](auto op) { return Add(std::move(op), node); }, node.op);
    }
    std::vector<ValueId> outputs = graph_.outputs;
    for (ValueId& output : outputs) output = In(output, Before(output).format);
    return std::move(builder_).Build(std::move(outputs));
  }

 private:
  const TensorType& Before(ValueId value) const { return graph_.values[value].type; }
  Format Now(ValueId value) const { return builder_.type(renamed_[value]).format; }

  ValueId In(ValueId value, Format format) {
    const auto [entry, is_new] = converted_.try_emplace({renamed_[value], format});
    if (is_new) entry->second = InFormat(builder_, renamed_[value], format);
    return entry->second;
  }

  ValueId AddAsIs(Op op, const Node& node) {
    std::vector<ValueId> operands = node.operands;
    for (ValueId& operand : operands) operand = renamed_[operand];
    return builder_.AddNode(std::move(op), std::move(operands));
  }

  // Channels-last if any operand that varies is.
  Format Shared(const Node& node) const {
    const bool any = std::ranges::any_of(node.operands, [&](ValueId operand) {
      return Now(operand) == Format::kChannelsLast && !graph_.values[operand].constant;
    });
    return any && Before(node.output).shape.size() == 4 ? Format::kChannelsLast
                                                        : Format::kContiguous;
  }

  ValueId AddInOneFormat(Op op, const Node& node) {
    std::vector<ValueId> operands = node.operands;
    const Format format = Shared(node);
    for (ValueId& operand : operands) operand = In(operand, format);
    return builder_.AddNode(std::move(op), std::move(operands));
  }

  // Most ops take either format and keep it.
  template <typename T>
  ValueId Add(T op, const Node& node) {
    if constexpr (requires { op.convolution; }) {
      if (is_read_[node.output]) op.convolution.format = Format::kChannelsLast;
    }
    return AddAsIs(std::move(op), node);
  }

  ValueId Add(Binary op, const Node& node) { return AddAsIs(Binary{op.kind, Shared(node)}, node); }
  ValueId Add(Concat op, const Node& node) { return AddInOneFormat(op, node); }
  ValueId Add(ActivationBackward op, const Node& node) { return AddInOneFormat(op, node); }

  ValueId Add(ResidualConv2d op, const Node& node) {
    op.conv.convolution.format = Now(node.operands[1]);
    return AddAsIs(op, node);
  }

  ValueId Add(Clone op, const Node& node) {
    if (op.dtype == Before(node.operands[0]).dtype) return renamed_[node.operands[0]];
    return AddAsIs(Clone{op.dtype, Now(node.operands[0])}, node);
  }

  ValueId Add(Reshape op, const Node& node) {
    const TensorType& input = Before(node.operands[0]);
    // With one channel or one pixel, both formats lay the bytes out alike.
    if (input.shape.size() == 4 && (input.channels() == 1 || input.height() * input.width() == 1)) {
      return AddAsIs(std::move(op), node);
    }
    return builder_.AddNode(std::move(op), {In(node.operands[0], input.format)});
  }

  const Graph& graph_;
  GraphBuilder builder_ = Rebuilder();
  std::vector<ValueId> renamed_;
  std::vector<bool> is_read_;
  std::map<std::pair<ValueId, Format>, ValueId> converted_;
};

}  // namespace

GraphPointer KeepChannelsLast(const Graph& graph) { return Relayout(graph).Run(); }

}  // namespace convserve
