#include "server/wire/graph.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "kernels/cpu/folder.h"
#include "kernels/graph/lowering.h"
#include "kernels/graph/passes/passes.h"
#include "kernels/tensor/error.h"
#include "server/wire/ops.h"

namespace convserve::wire {
namespace {

using Inputs = std::map<std::string, Input>;
using Constants = std::map<std::string, std::shared_ptr<const Constant>>;

// What a name stands for.
struct Symbol {
  const Input* input = nullptr;
  std::shared_ptr<const Constant> constant;
  const v1::Node* node = nullptr;
  bool visiting = false;
  std::optional<ValueId> value;
};

class Decoder {
 public:
  explicit Decoder(int64_t folded_bytes) : builder_(cpu::MakeFolder(folded_bytes)) {}

  void Declare(std::string_view what, const std::string& name, const Symbol& symbol) {
    if (name.empty()) Refuse("{} has no name", what);
    if (!symbols_.emplace(name, symbol).second) {
      Refuse("{} is named {}, as is another input, constant or node", what, Quoted(name));
    }
  }

  // Adds `name` and all that it depends on. It keeps its own stack, since a chain can be long.
  ValueId Resolve(const std::string& name) {
    std::vector<std::pair<const std::string*, int>> stack = {{&name, 0}};
    while (!stack.empty()) {
      const std::string& current = *stack.back().first;
      Symbol& symbol = symbols_.at(current);
      const int next = stack.back().second++;
      if (symbol.value || symbol.node == nullptr || next == symbol.node->inputs_size()) {
        if (!symbol.value) symbol.value = Add(current, symbol);
        symbol.visiting = false;
        stack.pop_back();
        continue;
      }
      symbol.visiting = true;
      const std::string& operand = symbol.node->inputs(next);
      if (!Knows(operand)) {
        Refuse("node {} reads {}, which is no input, constant or node", Quoted(current),
               Quoted(operand));
      }
      if (symbols_.at(operand).visiting) {
        Refuse("node {} reads {}, which depends on it: a cycle", Quoted(current), Quoted(operand));
      }
      stack.emplace_back(&operand, 0);
    }
    return *symbols_.at(name).value;
  }

  bool Knows(const std::string& name) const { return symbols_.contains(name); }
  bool IsUsed(const std::string& name) const { return symbols_.at(name).value.has_value(); }

  // Its inputs are in the order in which it first reads them, so that graphs which differ only in
  // names are equal.
  std::shared_ptr<const Graph> Finish(std::vector<ValueId> outputs, Ports& ports) && {
    ports.inputs = std::move(input_names_);
    for (const ValueId output : outputs) ports.outputs.push_back(builder_.type(output));
    return std::move(builder_).Build(std::move(outputs));
  }

 private:
  ValueId Add(const std::string& name, const Symbol& symbol) {
    if (symbol.input != nullptr) {
      input_names_.push_back(name);
      return AddTensor(builder_, {symbol.input->type, nullptr});
    }
    if (symbol.constant) return AddTensor(builder_, {symbol.constant->type, symbol.constant});
    try {
      Values operands;
      for (const std::string& operand : symbol.node->inputs()) {
        operands.push_back(*symbols_.at(operand).value);
      }
      return AddNode(builder_, *symbol.node, std::move(operands));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("node {}: {}", Quoted(name), error.what()));
    }
  }

  GraphBuilder builder_;
  absl::flat_hash_map<std::string, Symbol> symbols_;
  std::vector<std::string> input_names_;
};

void CheckCounts(const v1::Graph& message) {
  for (const auto& [what, count] : {std::pair<const char*, size_t>{"nodes", message.nodes_size()},
                                    {"outputs", message.outputs_size()},
                                    {"constants", message.constants_size()}}) {
    const size_t limit = what == std::string_view("constants") ? 4 * kMaxNodes : kMaxNodes;
    if (count > limit) Refuse("the graph has {} {}; the limit is {}", count, what, limit);
  }
  if (message.outputs().empty()) Refuse("graph.outputs is empty; name at least one result");
}

// Of all that the compiled graph and its ports depend on.
Digest KeyOf(const v1::Graph& message, const Inputs& inputs, const Constants& constants) {
  Hasher hasher;
  hasher.Add(inputs.size(), constants.size(), message.nodes_size());
  for (const auto& [name, input] : inputs) hasher.Add(name, input.type);
  for (const auto& [name, constant] : constants) hasher.Add(name, constant->id);
  for (const v1::Node& node : message.nodes()) hasher.Add(node.SerializeAsString());
  for (const std::string& name : message.outputs()) hasher.Add(name);
  return hasher.Finish();
}

// The bytes that take about as long to rewrite as the graph does to compile.
int64_t CostOf(const v1::Graph& message, const Constants& constants) {
  constexpr int64_t kNodeBytes = 4096;
  const auto is_constant = [&](const std::string& name) { return constants.contains(name); };
  for (const v1::Node& node : message.nodes()) {
    // It is computed now, and there is no telling what that takes.
    if (std::ranges::all_of(node.inputs(), is_constant)) return INT64_MAX;
  }
  int64_t bytes = message.nodes_size() * kNodeBytes;
  for (const auto& [name, constant] : constants) bytes += std::ssize(constant->bytes);
  return bytes;
}

// The graph as it was sent.
std::shared_ptr<const Graph> Decode(const v1::Graph& message, const Inputs& inputs,
                                    const Constants& constants, int64_t folded_bytes,
                                    Ports& ports) {
  Decoder decoder(folded_bytes);
  for (const auto& [name, input] : inputs) decoder.Declare("an input", name, {.input = &input});
  for (const auto& [name, constant] : constants) {
    decoder.Declare("a constant", name, {.constant = constant});
  }
  for (int i = 0; const v1::Node& node : message.nodes()) {
    decoder.Declare(fmt::format("node {}", i++), node.name(), {.node = &node});
  }

  std::vector<ValueId> outputs;
  std::set<std::string_view> seen;
  for (const std::string& name : message.outputs()) {
    if (!seen.insert(name).second) Refuse("output {} is listed twice", Quoted(name));
    if (!decoder.Knows(name)) Refuse("output {} is no input, constant or node", Quoted(name));
    outputs.push_back(decoder.Resolve(name));
  }
  // The passes drop the nodes that no output needs, but a mistake in one is still a mistake.
  for (const v1::Node& node : message.nodes()) decoder.Resolve(node.name());
  for (const auto& [name, input] : inputs) {
    if (!decoder.IsUsed(name)) Refuse("input {} is read by no node", Quoted(name));
  }
  for (const auto& [name, constant] : constants) {
    if (!decoder.IsUsed(name)) Refuse("constant {} is read by no node", Quoted(name));
  }
  return std::move(decoder).Finish(std::move(outputs), ports);
}

}  // namespace

std::optional<CompiledGraph> CompileGraph(v1::Graph& message, const Inputs& inputs,
                                          Resources& resources) {
  CheckCounts(message);
  TensorStore& store = resources.store;
  Constants constants;
  for (auto* entry : IdsLast(*message.mutable_constants())) {
    auto& [name, tensor] = *entry;
    constants[name] = DecodeConstant(fmt::format("constants[{}]", Quoted(name)), tensor, store);
    if (constants[name]->bytes.empty()) Refuse("constant {} is empty", Quoted(name));
  }
  const Digest key = KeyOf(message, inputs, constants);
  if (auto known = store.FindPorts(key)) {
    if (auto graph = store.FindGraph(known->graph)) {
      return CompiledGraph{std::move(graph), std::move(known)};
    }
  }
  if (!resources.Affords(CostOf(message, constants))) return std::nullopt;

  const auto ports = std::make_shared<Ports>();
  const auto sent = Decode(message, inputs, constants, resources.folded_bytes, *ports);
  // An empty batch says nothing of what a sample costs, so its graph must not serve later calls.
  if (sent->rows() == 0) return CompiledGraph{sent, ports};
  auto graph = store.FindGraph(sent->digest);
  if (!graph) graph = store.PutGraph(sent->digest, Optimise(*sent));
  ports->graph = sent->digest;
  ports->rows = graph->RowsOf(sent->values[sent->inputs[0]].type);
  return CompiledGraph{std::move(graph), store.PutPorts(key, ports)};
}

}  // namespace convserve::wire
