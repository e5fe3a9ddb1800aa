#include <algorithm>
#include <map>
#include <utility>

#include "kernels/graph/lowering.h"
#include "kernels/graph/passes/passes.h"
#include "kernels/graph/rewriter.h"

namespace convserve {
namespace {

// A value may come out in another format than it had, and is changed back only for those who need
// that.
class Relayout final : public Rewriter {
 public:
  explicit Relayout(const Graph& original) : Rewriter(original), is_read_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId operand : node.operands) is_read_[operand] = true;
    }
  }

 private:
  ValueId AddNode(const Node& node) override {
    return std::visit([&](auto op) { return Add(std::move(op), node); }, node.op);
  }

  ValueId AddOutput(ValueId value) override { return In(value, Before(value).format); }

  const TensorType& Before(ValueId value) const { return graph.values[value].type; }
  Format Now(ValueId value) { return builder.type(Renamed(value)).format; }

  ValueId In(ValueId value, Format format) {
    const auto [entry, is_new] = converted_.try_emplace({Renamed(value), format});
    if (is_new) entry->second = InFormat(builder, Renamed(value), format);
    return entry->second;
  }

  ValueId AddAsIs(Op op, const Node& node) {
    return builder.AddNode(std::move(op), Renamed(node.operands));
  }

  // Channels-last if any operand that varies is.
  Format Shared(const Node& node) {
    const bool any = std::ranges::any_of(node.operands, [&](ValueId operand) {
      return Now(operand) == Format::kChannelsLast && !graph.values[operand].constant;
    });
    return any && Before(node.output).shape.size() == 4 ? Format::kChannelsLast
                                                        : Format::kContiguous;
  }

  ValueId AddInOneFormat(Op op, const Node& node) {
    std::vector<ValueId> operands = node.operands;
    const Format format = Shared(node);
    for (ValueId& operand : operands) operand = In(operand, format);
    return builder.AddNode(std::move(op), std::move(operands));
  }

  // Most ops take either format and keep it.
  template <typename T>
  ValueId Add(T op, const Node& node) {
    if constexpr (requires { op.convolution; }) {
      if (is_read_[node.output]) op.convolution.format = Format::kChannelsLast;
    }
    if constexpr (requires { op.format; }) op.format = Shared(node);
    return AddAsIs(std::move(op), node);
  }

  ValueId Add(Binary op, const Node& node) {
    op.format = Shared(node);
    // A sum that can join a convolution must have its addend in the same format.
    const bool may_fuse =
        op.kind == BinaryKind::kAdd && std::ranges::all_of(node.operands, [&](ValueId operand) {
          return !graph.values[operand].constant &&
                 Before(operand).shape == Before(node.output).shape;
        });
    return may_fuse ? AddInOneFormat(op, node) : AddAsIs(op, node);
  }

  ValueId AddContiguous(Op op, const Node& node) {
    std::vector<ValueId> operands = node.operands;
    for (ValueId& operand : operands) operand = In(operand, Format::kContiguous);
    return builder.AddNode(std::move(op), std::move(operands));
  }

  ValueId Add(MatMul op, const Node& node) { return AddContiguous(op, node); }
  ValueId Add(Scatter op, const Node& node) { return AddContiguous(op, node); }
  ValueId Add(TopK op, const Node& node) { return AddContiguous(op, node); }

  // Between N, C, H, W and N, H, W, C, a transposition only renames a channels-last image.
  ValueId Add(Strided op, const Node& node) {
    const ValueId x = node.operands[0];
    const Shape& shape = Before(node.output).shape;
    const auto orders = [&](std::initializer_list<Strided::Run> runs) {
      return op.starts.size() == 4 && std::ranges::equal(op.runs, runs);
    };
    if (orders({{0}, {2}, {3}, {1}}))
      return Reinterpret(builder, In(x, Format::kChannelsLast), shape);
    if (orders({{0}, {3}, {1}, {2}}))
      return Reinterpret(builder, In(x, Format::kContiguous), shape, Format::kChannelsLast);
    op.format = op.runs.size() == 4 && op.runs[1].source == 1 ? Now(x) : Format::kContiguous;
    return AddAsIs(std::move(op), node);
  }

  ValueId Add(Concat op, const Node& node) { return AddInOneFormat(op, node); }
  ValueId Add(ActivationBackward op, const Node& node) { return AddInOneFormat(op, node); }

  ValueId Add(ResidualConv2d op, const Node& node) {
    op.conv.convolution.format = Now(node.operands[1]);
    return AddAsIs(op, node);
  }

  ValueId Add(Clone op, const Node& node) {
    if (op.dtype == Before(node.operands[0]).dtype) return Renamed(node.operands[0]);
    return AddAsIs(Clone{op.dtype, Now(node.operands[0])}, node);
  }

  ValueId Add(Reshape op, const Node& node) {
    const TensorType& input = Before(node.operands[0]);
    // With one channel or one pixel, both formats lay the bytes out alike.
    if (input.shape.size() == 4 && (input.channels() == 1 || input.height() * input.width() == 1)) {
      return AddAsIs(std::move(op), node);
    }
    return builder.AddNode(std::move(op), {In(node.operands[0], input.format)});
  }

  std::vector<bool> is_read_;
  std::map<std::pair<ValueId, Format>, ValueId> converted_;
};

}  // namespace

GraphPointer KeepChannelsLast(const Graph& graph) { return Relayout(graph).Run(); }

}  // namespace convserve
