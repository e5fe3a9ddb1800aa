#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "kernels/graph/lowering.h"
#include "kernels/graph/passes/passes.h"
#include "kernels/graph/rewriter.h"

namespace convserve {
namespace {

// A matrix [K, M] as [M, K].
std::shared_ptr<const Constant> Flipped(const Value& matrix, int64_t rows, int64_t columns) {
  constexpr int64_t kTile = 32;
  std::string bytes(matrix.type.bytes(), 0);
  VisitBits(matrix.type.dtype, [&]<typename T>(std::type_identity<T>) {
    const T* from = matrix.view().as<T>();
    T* to = reinterpret_cast<T*>(bytes.data());
    for (int64_t first = 0; first < rows; first += kTile) {
      for (int64_t j = 0; j < columns; ++j) {
        for (int64_t i = first; i < std::min(first + kTile, rows); ++i)
          to[j * rows + i] = from[i * columns + j];
      }
    }
  });
  return MakeConstant({matrix.type.dtype, {columns, rows}}, std::move(bytes));
}

// A product's result stays the channels-last image that its convolution gives, through the
// elementwise nodes that follow. The reshapes that are then unread are dropped afterwards.
class Linearise final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  ValueId AddNode(const Node& node) override {
    const TensorType& type = graph.values[node.output].type;
    std::optional<ValueId> image;
    if (const auto* product = std::get_if<MatMul>(&node.op)) image = Convolve(*product, node);
    if (IsAnyOf<Activation, Binary>(node.op)) image = Continue(node);
    if (std::holds_alternative<Reshape>(node.op) && images_.contains(node.operands[0]) &&
        !type.shape.empty() &&
        type.shape.back() == graph.values[node.operands[0]].type.shape.back()) {
      images_[node.output] = ValueId{images_.at(node.operands[0])};
    }
    if (!image) return Rewriter::AddNode(node);
    images_[node.output] = *image;
    return Reinterpret(builder, *image, type.shape);
  }

  std::optional<ValueId> Convolve(const MatMul& op, const Node& node) {
    const Value& weight = graph.values[node.operands[1]];
    const int64_t rows = weight.type.shape.end()[-2];
    const int64_t columns = weight.type.shape.back();
    if (!weight.constant || !IsFloat(weight.type.dtype) || weight.type.elements() != rows * columns)
      return {};
    auto& filters = flipped_[{weight.constant->id, op.transposed ? 0 : rows}];
    if (!filters) filters = op.transposed ? weight.constant : Flipped(weight, rows, columns);
    const Shape shape = op.transposed ? Shape{rows, columns} : Shape{columns, rows};
    const ValueId result = AddLinear(
        builder,
        {Renamed(node.operands[0]), builder.AddValue({{weight.type.dtype, shape}, filters})},
        op.tf32);
    return builder.producer(result)->operands[0];
  }

  std::optional<ValueId> Continue(const Node& node) {
    const TensorType& type = graph.values[node.output].type;
    const auto found = std::ranges::find_if(node.operands, [&](ValueId operand) {
      return images_.contains(operand) && graph.values[operand].type == type;
    });
    if (found == node.operands.end() || type.format != Format::kContiguous) return {};
    const ValueId first = images_.at(*found);
    const TensorType image = builder.type(first);
    std::vector<ValueId> operands;
    for (const ValueId operand : node.operands) {
      const Value& value = graph.values[operand];
      const int64_t count = value.type.elements();
      if (operand == *found) {
        operands.push_back(first);
      } else if (value.constant &&
                 (count == 1 || (count == image.channels() && value.type.shape.back() == count))) {
        operands.push_back(builder.AddValue({{type.dtype, {count, 1, 1}}, value.constant}));
      } else if (!value.constant && value.type == type) {
        operands.push_back(Reinterpret(builder, Renamed(operand), image.shape, image.format));
      } else {
        return {};
      }
    }
    Op op = node.op;
    if (auto* binary = std::get_if<Binary>(&op)) binary->format = image.format;
    return builder.AddNode(std::move(op), std::move(operands));
  }

  std::map<ValueId, ValueId> images_;
  std::map<std::pair<Digest, int64_t>, std::shared_ptr<const Constant>> flipped_;
};

}  // namespace

GraphPointer MultiplyByWeights(const Graph& graph) {
  return Rewriter(*Linearise(graph).Run()).Run();
}

}  // namespace convserve
