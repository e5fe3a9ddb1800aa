#include <absl/container/flat_hash_map.h>
#include <google/protobuf/stubs/common.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <utility>

#include "server/models/onnx/network.h"
#include "server/models/onnx/weights.h"

namespace convserve::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::GraphProto;
using ::onnx::NodeProto;
using Slot = Network::Slot;

constexpr int64_t kOldestOpset = 7;
// Exporters write several nodes of shape arithmetic for each that computes.
constexpr int kMostNodes = 100'000;

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string NameOf(const NodeProto& node) {
  return IsStandard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

// Why an op is lacking, where there is more to say than that.
const char* WhyNot(const std::string& op) {
  const auto among = [&](std::initializer_list<std::string_view> ops) {
    return std::ranges::count(ops, op) > 0;
  };
  if (among({"If", "Loop", "Scan"})) return "we lack control flow";
  if (among({"GRU", "LSTM", "RNN"})) return "we lack recurrent layers";
  if (among({"Compress", "NonMaxSuppression", "NonZero", "Unique"}))
    return "we lack ops whose output's shape depends on the data";
  return "we lack this op";
}

const OpReader* FindOp(const NodeProto& node) {
  static const OpTable ops = [] {
    OpTable all;
    for (const auto group :
         {ActivationOps, ArithmeticOps, ConstantOps, IndexingOps, LayerOps, NormalizationOps,
          ProductOps, QuantizedOps, ReductionOps, ReshapingOps, ResizingOps, SlicingOps}) {
      all.merge(group());
    }
    return all;
  }();
  const auto found = ops.find(NameOf(node));
  return found != ops.end() ? &found->second : nullptr;
}

// Later opsets need no check: they add ops, attributes, inputs and dtypes, which are refused.
int64_t OpsetOf(const ::onnx::ModelProto& model) {
  std::optional<int64_t> highest;
  for (const auto& opset : model.opset_import()) {
    if (IsStandard(opset.domain()))
      highest = std::max(highest.value_or(INT64_MIN), opset.version());
  }
  const auto needs_one = [](const NodeProto& node) { return IsStandard(node.domain()); };
  if (!highest && std::ranges::none_of(model.graph().node(), needs_one)) return kOldestOpset;
  if (!highest) Refuse("the file is cut short, or names no opset");
  if (*highest < kOldestOpset) {
    Refuse("its opset is {}; we read {} and later. onnx.version_converter can raise it", *highest,
           kOldestOpset);
  }
  return *highest;
}

std::string LabelOf(const NodeProto& node, int index) {
  const std::string op = FindOp(node) != nullptr ? node.op_type() : Quoted(NameOf(node));
  if (!node.name().empty()) return fmt::format("node {} ({})", Quoted(node.name()), op);
  return fmt::format("node {} ({}{})", index, op,
                     node.output().empty() ? "" : ", giving " + Quoted(node.output(0)));
}

class Reader {
 public:
  Reader(GraphProto& graph, int64_t opset, bool has_defaults, WeightReader weights)
      : graph_(graph), opset_(opset), has_defaults_(has_defaults), weights_(std::move(weights)) {}

  Network Run() && {
    for (auto& tensor : *graph_.mutable_initializer()) {
      const std::string label = "initializer " + Quoted(tensor.name());
      network_.initializers.emplace_back(Define(tensor.name(), label), ReadTensor(label, tensor));
    }
    for (const auto& tensor : graph_.sparse_initializer()) {
      network_.initializers.emplace_back(Define(tensor.values().name(), "a sparse initializer"),
                                         Unusable{"is sparse, which we lack"});
    }
    for (const auto& input : graph_.input()) ReadInput(input);
    if (network_.inputs.empty()) Refuse("the graph has no input");

    std::vector<Network::Step> steps(graph_.node_size());
    for (int i = 0; i < graph_.node_size(); ++i) {
      steps[i].label = std::make_shared<std::string>(LabelOf(graph_.node(i), i));
      for (const std::string& name : graph_.node(i).output()) {
        auto& slot = steps[i].outputs.emplace_back();
        if (!name.empty()) slot = Define(name, *steps[i].label, i);
      }
    }
    for (int i = 0; i < graph_.node_size(); ++i) ReadInputs(graph_.node(i), steps[i]);
    const std::vector<int> order = Sort(steps);
    ReadOutputs();
    network_.gives_probabilities = GivesProbabilities(steps, network_.outputs[0].slot);
    const std::vector<bool> needed = Needed(steps, order);
    for (const int node : order) {
      if (!needed[node]) continue;
      ReadAttributes(*graph_.mutable_node(node), steps[node]);
      network_.steps.push_back(std::move(steps[node]));
    }
    return std::move(network_);
  }

 private:
  static constexpr int kNoNode = -1;

  Slot Define(const std::string& name, const std::string& by, int node = kNoNode) {
    if (!slots_.emplace(name, producers_.size()).second) {
      Refuse("{} defines {}, which is defined already", by, Quoted(name));
    }
    network_.names.push_back(name);
    producers_.push_back(node);
    return producers_.size() - 1;
  }

  Literal ReadTensor(const std::string& label, ::onnx::TensorProto& tensor) {
    try {
      return weights_.Read(tensor);
    } catch (const Error& error) {
      Refuse("{}: {}", label, error.what());
    }
  }

  static Network::Port ReadPort(const ::onnx::ValueInfoProto& info, Slot slot) {
    if (!google::protobuf::internal::IsStructurallyValidUTF8(info.name())) {
      Refuse("the name {} is not UTF-8", Quoted(info.name()));
    }
    const auto& type = info.type().tensor_type();
    Network::Port port{info.name(), slot, static_cast<Element>(type.elem_type())};
    for (const auto& axis : type.shape().dim()) {
      port.shape.push_back(axis.dim_value() > 0 ? axis.dim_value() : kOpenAxis);
    }
    if (!port.shape.empty()) port.first_axis = type.shape().dim(0).dim_param();
    return port;
  }

  void ReadInput(const ::onnx::ValueInfoProto& info) {
    // Some exporters list the weights as inputs too.
    const auto found = slots_.find(info.name());
    if (found != slots_.end() && found->second < network_.initializers.size()) {
      if (has_defaults_) network_.defaults[info.name()] = found->second;
      return;
    }
    const std::string label = "input " + Quoted(info.name());
    auto& input = network_.inputs.emplace_back(ReadPort(info, Define(info.name(), label)));
    if (!info.type().has_tensor_type()) {
      network_.problems.Add(label, "", "it is no tensor");
    } else if (DTypeOf(input.element).value_or(DType::kFloat64) == DType::kFloat64) {
      network_.problems.Add(label, "",
                            fmt::format("it is {}, a dtype that we lack", Name(input.element)));
    } else if (!info.type().tensor_type().has_shape()) {
      input.element = {};
      network_.problems.Add(label, "", "it declares no shape");
    }
  }

  void ReadOutputs() {
    if (graph_.output().empty()) Refuse("the graph has no output");
    std::vector<bool> listed(producers_.size());
    for (const auto& info : graph_.output()) {
      const auto found = slots_.find(info.name());
      if (found == slots_.end()) Refuse("output {} is defined nowhere", Quoted(info.name()));
      if (listed[found->second]) Refuse("output {} is listed twice", Quoted(info.name()));
      listed[found->second] = true;
      network_.outputs.push_back(ReadPort(info, found->second));
    }
  }

  // It looks through the nodes that keep values as they are.
  bool GivesProbabilities(const std::vector<Network::Step>& steps, std::optional<Slot> slot) const {
    while (slot && producers_[*slot] != kNoNode) {
      const int node = producers_[*slot];
      const std::string& op = graph_.node(node).op_type();
      if (op == "Softmax" || op == "Sigmoid" || op == "QLinearSoftmax" || op == "QLinearSigmoid")
        return true;
      constexpr auto kKeeping = std::to_array<std::string_view>(
          {"Identity", "Dropout", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose",
           "QuantizeLinear", "DequantizeLinear"});
      if (std::ranges::count(kKeeping, op) == 0 || steps[node].inputs.empty()) break;
      slot = steps[node].inputs[0];
    }
    return false;
  }

  Attributes::Value ReadAttribute(const std::string& label, AttributeProto& attribute) {
    switch (attribute.type()) {
      case AttributeProto::INT: return int64_t{attribute.i()};
      case AttributeProto::FLOAT: return attribute.f();
      case AttributeProto::STRING: return attribute.s();
      case AttributeProto::INTS: return Shape(attribute.ints().begin(), attribute.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
      case AttributeProto::TENSOR: return ReadTensor(label, *attribute.mutable_t());
      default: return {};
    }
  }

  void ReadInputs(const NodeProto& node, Network::Step& step) {
    for (const std::string& name : node.input()) {
      auto& slot = step.inputs.emplace_back();
      if (name.empty()) continue;
      const auto found = slots_.find(name);
      if (found == slots_.end()) {
        Refuse("{} reads {}, which is defined nowhere", *step.label, Quoted(name));
      }
      slot = found->second;
    }
  }

  void ReadAttributes(NodeProto& node, Network::Step& step) {
    Attributes attributes{.opset = opset_, .outputs = step.outputs.size()};
    while (attributes.outputs > 0 && !step.outputs[attributes.outputs - 1] &&
           node.op_type() != "Split")
      --attributes.outputs;
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attributes.left.emplace(attribute.name(), ReadAttribute(*step.label, attribute))
               .second) {
        Refuse("{} has attribute {} twice", *step.label, Quoted(attribute.name()));
      }
    }
    try {
      step.lowering = Lower(node, attributes);
    } catch (const Error& error) {
      network_.problems.Add(*step.label, NameOf(node), error.what());
    }
  }

  static Lowering Lower(const NodeProto& node, Attributes& attributes) {
    const OpReader* op = FindOp(node);
    if (op == nullptr) Refuse("{}", WhyNot(NameOf(node)));
    if (std::cmp_greater(node.input_size(), op->most_inputs)) {
      Refuse("it has {} inputs; we know of {}", node.input_size(), op->most_inputs);
    }
    Lowering lowering = op->read(attributes);
    std::vector<std::string> unknown;
    unknown.reserve(attributes.left.size());
    for (const auto& [name, value] : attributes.left) unknown.push_back(Quoted(name));
    if (!unknown.empty()) Refuse("we lack attribute {}", fmt::join(unknown, ", "));
    return lowering;
  }

  // Keeps the file's order where that is a running order. It has its own stack, for long chains.
  std::vector<int> Sort(const std::vector<Network::Step>& steps) const {
    std::vector<int> order;
    enum class State : uint8_t { kNew, kVisiting, kPlaced };
    std::vector<State> states(steps.size());
    std::vector<std::pair<int, size_t>> stack;
    for (int node = graph_.node_size() - 1; node >= 0; --node) stack.emplace_back(node, 0);
    while (!stack.empty()) {
      const int node = stack.back().first;
      const size_t next = stack.back().second++;
      if (states[node] == State::kPlaced || next == steps[node].inputs.size()) {
        if (states[node] != State::kPlaced) order.push_back(node);
        states[node] = State::kPlaced;
        stack.pop_back();
        continue;
      }
      states[node] = State::kVisiting;
      const std::optional<Slot> slot = steps[node].inputs[next];
      if (!slot || producers_[*slot] == kNoNode) continue;
      if (states[producers_[*slot]] == State::kVisiting) {
        Refuse("{} reads {}, which depends on it: a cycle", *steps[node].label,
               Quoted(network_.names[*slot]));
      }
      stack.emplace_back(producers_[*slot], 0);
    }
    return order;
  }

  std::vector<bool> Needed(const std::vector<Network::Step>& steps,
                           const std::vector<int>& order) const {
    std::vector<bool> needed(steps.size());
    const auto need = [&](std::optional<Slot> slot) {
      if (slot && producers_[*slot] != kNoNode) needed[producers_[*slot]] = true;
    };
    for (const Network::Port& output : network_.outputs) need(output.slot);
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (needed[*node]) std::ranges::for_each(steps[*node].inputs, need);
    }
    return needed;
  }

  GraphProto& graph_;
  const int64_t opset_;
  const bool has_defaults_;
  WeightReader weights_;
  absl::flat_hash_map<std::string, Slot> slots_;
  std::vector<int> producers_;  // by slot
  Network network_;
};

}  // namespace

Network ReadNetwork(std::istream& bytes, const Origin& origin) {
  ::onnx::ModelProto model;
  if (!model.ParseFromIstream(&bytes)) {
    RefuseLfsPointer(bytes, "the file");
    Refuse("the file is cut short, or is not an ONNX model");
  }
  if (!model.has_graph()) Refuse("the file is empty or cut short: it holds no graph");
  GraphProto& graph = *model.mutable_graph();
  for (const auto& [what, count] :
       {std::pair{"nodes", graph.node_size()}, {"outputs", graph.output_size()}}) {
    if (count > kMostNodes) {
      Refuse("the graph has {} {}; the limit is {}", count, what, kMostNodes);
    }
  }
  // Before version 4 of the format, every weight had to be listed as an input.
  return Reader(graph, OpsetOf(model), model.ir_version() >= 4, WeightReader(origin)).Run();
}

}  // namespace convserve::onnx
