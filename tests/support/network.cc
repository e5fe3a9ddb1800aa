#include "tests/support/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace convserve::testing {
namespace {

// One of `values` whose shape is that of `x`, but perhaps along `free_axis`. It may be `x` itself.
ValueId Partner(const Network& net, std::vector<ValueId> values, ValueId x, int free_axis,
                Random& random) {
  std::erase_if(values, [&](ValueId value) {
    Shape shape = net.type(value).shape;
    if (free_axis > 0) shape[free_axis] = net.type(x).shape[free_axis];
    return shape != net.type(x).shape;
  });
  return random.Pick(values);
}

ValueId RandomLayer(Network& net, const std::vector<ValueId>& values, ValueId x, Random& random) {
  const TensorType type = net.type(x);
  const int64_t channels = type.channels();
  const auto per_channel = [&] {
    return net.Constant(TensorType{
        type.dtype, random.Pick(std::array{Shape{channels, 1, 1}, Shape{1, channels, 1, 1},
                                           Shape{1}, Shape{type.width()}})});
  };
  const auto conv = [&](int64_t filters) {
    const int64_t kernel = random.OneIn(2) ? 1 : 3;
    return net.Conv(x, filters, kernel, random.OneIn(2));
  };
  switch (random.Int(0, 19)) {
    case 0:
    case 1: return conv(random.Int(1, 9));
    case 2: return net.BatchNorm(conv(channels));
    case 3: return net.BatchNorm(x);
    case 4:
    case 5: {
      const ValueId sum = conv(channels);
      return net.Add(sum, Partner(net, values, x, 0, random));
    }
    case 6:
    case 7: return net.Activate(random.Pick(std::array{"relu", "relu6", "gelu", "tanh"}), x);
    case 8: {
      const auto kind = random.Pick(std::array{BinaryKind::kAdd, BinaryKind::kSubtract,
                                               BinaryKind::kMultiply, BinaryKind::kPrelu});
      const ValueId constant = per_channel();
      return random.OneIn(3) ? AddBinary(net, kind, constant, x)
                             : AddBinary(net, kind, x, constant);
    }
    case 9: return net.Multiply(x, net.Activate("sigmoid", Partner(net, values, x, 0, random)));
    case 10: return net.Multiply(net.Activate("hardsigmoid", x), x);
    case 11:
      return net.Multiply(x, net.Activate("sigmoid", AddGlobalPool(net, PoolKind::kAverage, x)));
    case 12:
      return net.AddNode(Pool{PoolKind::kMax, {2, 3}, {.stride = {2, 1}, .padding = {1, 1, 0, 1}}},
                         {x});
    case 13: return net.AddNode(Resize{{random.Int(1, 5), random.Int(1, 6)}}, {x});
    case 14: return AddConcat(net, {Partner(net, values, x, 1, random), x}, 1);
    case 15: return InFormat(net, x, random.Pick(kFormats));
    case 16: return AddSoftmax(net, x, random.Int(1, 3));
    case 17: return AddReshape(net, x, {-1, type.width(), channels, type.height()});
    case 18:
      return AddLinear(net,
                       {x, net.Constant(TensorType{type.dtype, {random.Int(1, 4), type.width()}})});
    default: return net.AddNode(Pad{{1, 0, 0, 1}, PadMode::kReplicate}, {x});
  }
}

// Whether one of these mixes samples can depend on the shape.
ValueId RiskyLayer(Network& net, ValueId x, Random& random) {
  const TensorType type = net.type(x);
  switch (random.Int(0, 4)) {
    case 0: return AddSoftmax(net, x, 0);
    case 1: return AddConcat(net, {x, net.Activate("tanh", x)}, 0);
    case 2: return AddReshape(net, x, {-1, 1, type.height(), type.width()});
    case 3: return net.Add(x, net.Constant(type));
    default:
      return net.Add(x, net.Constant(TensorType{type.dtype, {type.batch() == 1 ? 2 : 1, 1, 1, 1}}));
  }
}

bool HasActivation(const Op& op) {
  const ActivationFunction none;
  if (const auto* residual = std::get_if<ResidualConv2d>(&op))
    return residual->conv.activation != none;
  if (const auto* affine = std::get_if<Affine>(&op)) return affine->activation != none;
  return std::holds_alternative<Conv2d>(op) && std::get<Conv2d>(op).activation != none;
}

}  // namespace

Network::Network(uint64_t seed, Folder folder)
    : GraphBuilder(std::move(folder)), constants_(seed), samples_(~seed) {}

ValueId Network::Input(const TensorType& type) { return Input(samples_.Numbers(type)); }
ValueId Network::Input(const Array& array) { return AddInput(inputs_.emplace_back(array).type); }
ValueId Network::Constant(const TensorType& type) { return Constant(constants_.Numbers(type)); }
ValueId Network::Constant(const Array& array) { return testing::AddConstant(*this, array); }
ValueId Network::Scalar(double value) { return Constant(Filled({DType::kFloat32, {}}, {value})); }

ValueId Network::Conv(ValueId x, int64_t filters, int64_t kernel, bool bias) {
  const TensorType input = type(x);
  Array weight = constants_.Numbers({input.dtype, {filters, input.channels(), kernel, kernel}});
  for (double& value : weight.values) value /= std::sqrt(weight.type.row_elements());
  std::vector operands = {x, Constant(Filled(weight.type, weight.values))};
  if (bias) operands.push_back(Constant(TensorType{input.dtype, {filters}}));
  return AddNode(Conv2d{{{.rule = PaddingRule::kSame}, 1, input.format}}, operands);
}

ValueId Network::BatchNorm(ValueId x) {
  const TensorType each{DType::kFloat32, {type(x).channels()}};
  return AddBatchNorm(
      *this,
      {x, Constant(each), Constant(Filled(each, {0.75, 1.5, 3})), Constant(each), Constant(each)},
      1e-5);
}

ValueId Network::Activate(std::string_view name, ValueId x) {
  return AddNode(Activation{FindActivation(name)}, {x});
}

GraphPointer Network::Finish(std::vector<ValueId> outputs) const {
  return GraphBuilder(*this).Build(std::move(outputs));
}

std::vector<Expected> Interpret(const Graph& graph, const std::vector<Array>& inputs) {
  std::vector<Array> values(graph.values.size());
  for (ValueId id = 0; id < values.size(); ++id) {
    const Value& value = graph.values[id];
    if (value.constant) values[id] = FromBytes(value.type, value.view().data);
  }
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const Node& node : graph.nodes) {
    Call call{node.op};
    for (const ValueId operand : node.operands) call.operands.push_back(values[operand]);
    const Array exact = Oracle(call).array;
    values[node.output] = Filled(exact.type, exact.values);
  }
  std::vector<Expected> results;
  for (const ValueId output : graph.outputs) {
    double largest = 1;
    for (const double value : values[output].values) largest = std::max(largest, std::abs(value));
    results.push_back({values[output], std::vector(values[output].values.size(), 1e-4 * largest)});
  }
  return results;
}

std::string Outline(const Graph& graph) {
  constexpr std::array kNames = {"Activation",
                                 "ActivationBackward",
                                 "Affine",
                                 "Binary",
                                 "Clone",
                                 "Concat",
                                 "Conv2d",
                                 "Elementwise",
                                 "Fold",
                                 "Lookup",
                                 "MatMul",
                                 "Normalize",
                                 "Pad",
                                 "Pool",
                                 "QuantizedConv2d",
                                 "Reduce",
                                 "Reshape",
                                 "ResidualConv2d",
                                 "Resize",
                                 "Scatter",
                                 "Softmax",
                                 "Strided",
                                 "Table",
                                 "Take",
                                 "TopK",
                                 "Unfold"};
  static_assert(kNames.size() == std::variant_size_v<Op>);
  std::vector<std::string> words;
  words.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    words.push_back(std::string(kNames[node.op.index()]) + (HasActivation(node.op) ? "+" : ""));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

RandomNetwork::RandomNetwork(uint64_t seed, int64_t samples, bool mixing) : network(seed) {
  Random random(seed);
  const Shape shape = {samples, random.Int(1, 5), random.Int(1, 4), random.Int(1, 5)};
  std::vector<ValueId> values;
  for (int64_t count = random.Int(1, 2); count > 0; --count) {
    values.push_back(network.Input(TensorType{DType::kFloat32, shape, random.Pick(kFormats)}));
  }
  for (int64_t count = random.Int(1, 14); count > 0; --count) {
    const ValueId x = random.OneIn(5) ? random.Pick(values) : values.back();
    values.push_back(mixing && random.OneIn(8) ? RiskyLayer(network, x, random)
                                               : RandomLayer(network, values, x, random));
  }
  std::vector outputs = {values.back()};
  while (random.OneIn(3)) outputs.push_back(random.Pick(values));
  graph = network.Finish(outputs);
}

}  // namespace convserve::testing
