#include <algorithm>
#include <cmath>

#include "kernels/graph/passes/passes.h"
#include "kernels/graph/rewriter.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

// Null if a finite number would become infinite.
std::shared_ptr<const Constant> Narrowed(const Value& value, DType dtype) {
  const double limit = dtype == DType::kFloat16 ? 65504 : 1e38;
  const std::vector<double> numbers = ToNumbers(value.view());
  const auto overflows = [&](double x) { return std::isfinite(x) && std::abs(x) > limit; };
  if (std::ranges::any_of(numbers, overflows)) return nullptr;
  return FromNumbers(value.type.With(dtype), numbers);
}

Conv2d* ConvolutionOf(Op& op) {
  auto* residual = std::get_if<ResidualConv2d>(&op);
  return residual != nullptr ? &residual->conv : std::get_if<Conv2d>(&op);
}

class Relaxing final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  ValueId AddNode(const Node& node) override {
    Op op = node.op;
    if (auto* product = std::get_if<MatMul>(&op)) product->tf32 = true;
    Conv2d* conv = ConvolutionOf(op);
    if (conv == nullptr) return builder.AddNode(std::move(op), Renamed(node.operands));
    conv->tf32 = conv->relaxed = true;

    // A float32 bias would have a 16-bit convolution widened.
    std::vector<ValueId> operands = node.operands;
    const Value& last = graph.values[operands.back()];
    const DType dtype = graph.values[node.output].type.dtype;
    const auto bias = last.type.dtype == dtype ? nullptr : Narrowed(last, dtype);
    if (bias) operands.pop_back();
    operands = Renamed(operands);
    if (bias) operands.push_back(builder.AddConstant(bias));
    return builder.AddNode(std::move(op), std::move(operands));
  }
};

class Halving final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  ValueId In(DType dtype, ValueId value) {
    const TensorType type = builder.type(value);
    return type.dtype == dtype ? value : builder.AddNode(Clone{dtype, type.format}, {value});
  }

  static DType Half(DType dtype) { return dtype == DType::kFloat32 ? DType::kFloat16 : dtype; }

  ValueId AddInput(size_t /*index*/, const TensorType& type) override {
    return In(Half(type.dtype), builder.AddInput(type));
  }

  ValueId AddConstant(const Value& value) override {
    if (value.type.dtype != DType::kFloat32) return builder.AddValue(value);
    const auto narrowed = Narrowed(value, DType::kFloat16);
    if (!narrowed) {
      Refuse("{} reads a constant that is too large for float16; use --precision fast",
             reader_ ? *reader_ : "a node");
    }
    return builder.AddConstant(narrowed);
  }

  ValueId AddNode(const Node& node) override {
    reader_ = graph.values[node.output].label;
    Op op = node.op;
    if (auto* clone = std::get_if<Clone>(&op)) clone->dtype = Half(clone->dtype);
    auto* elementwise = std::get_if<Elementwise>(&op);
    if (elementwise != nullptr) elementwise->dtype = Half(elementwise->dtype);
    // Some constants are float32 whatever their op works on: scales, and a bias beside bfloat16.
    const bool keeps =
        IsAnyOf<Affine, Normalize>(op) ||
        (elementwise != nullptr && elementwise->kind >= ElementwiseKind::kQuantize) ||
        graph.values[node.output].type.dtype == DType::kBFloat16;
    std::vector<ValueId> operands;
    for (const ValueId operand : node.operands) {
      const Value& value = graph.values[operand];
      operands.push_back(keeps && value.constant ? builder.AddValue(value) : Renamed(operand));
    }
    const ValueId result = builder.AddNode(std::move(op), std::move(operands));
    return In(Half(builder.type(result).dtype), result);
  }

  ValueId AddOutput(ValueId value) override {
    return In(graph.values[value].type.dtype, Renamed(value));
  }

  std::shared_ptr<const std::string> reader_;
};

}  // namespace

GraphPointer WithPrecision(const Graph& graph, Precision precision) {
  if (precision == Precision::kExact) return std::make_shared<Graph>(graph);
  const GraphPointer relaxed = Relaxing(graph).Run();
  return precision == Precision::kFloat16 ? Halving(*relaxed).Run() : relaxed;
}

}  // namespace convserve
