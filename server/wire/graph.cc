#include "server/wire/graph.h"

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <utility>
#include <vector>

#include "kernels/cpu/folder.h"
#include "kernels/graph/lowering.h"
#include "kernels/tensor/error.h"
#include "server/wire/ops.h"

namespace convserve::wire {
namespace {

// What a name stands for.
struct Symbol {
  const Input* input = nullptr;
  v1::Tensor* constant = nullptr;
  const v1::Node* node = nullptr;
  bool visiting = false;
  std::optional<ValueId> value;
};

Folder FolderFor(const Resources& resources) {
  return [&resources, fold = cpu::MakeFolder(resources.folded_bytes), bytes = int64_t{0}](
             const Op& op, std::span<const Value> operands, const Signature& signature) mutable {
    for (const Value& operand : operands) bytes += operand.type.bytes();
    resources.CheckQuick(bytes += signature.output.bytes());
    return fold(op, operands, signature);
  };
}

class Decoder {
 public:
  explicit Decoder(Resources& resources)
      : store_(resources.store), builder_(FolderFor(resources)) {}

  void Declare(std::string_view what, const std::string& name, Symbol symbol) {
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

  DecodedGraph Finish(std::vector<ValueId> outputs) && {
    return {std::move(builder_).Build(std::move(outputs)), std::move(input_names_)};
  }

 private:
  ValueId Add(const std::string& name, const Symbol& symbol) {
    if (symbol.input != nullptr) {
      input_names_.push_back(name);
      return AddTensor(builder_, {symbol.input->type, nullptr});
    }
    if (symbol.constant != nullptr) {
      auto constant =
          DecodeConstant(fmt::format("constants[{}]", Quoted(name)), *symbol.constant, store_);
      if (constant->bytes.empty()) Refuse("constant {} is empty", Quoted(name));
      return AddTensor(builder_, {constant->type, constant});
    }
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

  TensorStore& store_;
  GraphBuilder builder_;
  absl::flat_hash_map<std::string, Symbol> symbols_;
  std::vector<std::string> input_names_;
};

}  // namespace

DecodedGraph DecodeGraph(v1::Graph& message, const std::map<std::string, Input>& inputs,
                         Resources& resources) {
  for (const auto& [what, count] : {std::pair<const char*, size_t>{"nodes", message.nodes_size()},
                                    {"outputs", message.outputs_size()},
                                    {"constants", message.constants_size()}}) {
    const size_t limit = what == std::string_view("constants") ? 4 * kMaxNodes : kMaxNodes;
    if (count > limit) Refuse("the graph has {} {}; the limit is {}", count, what, limit);
  }
  if (message.outputs().empty()) Refuse("graph.outputs is empty; name at least one result");

  Decoder decoder(resources);
  for (const auto& [name, input] : inputs) decoder.Declare("an input", name, {.input = &input});
  for (auto& [name, tensor] : *message.mutable_constants()) {
    decoder.Declare("a constant", name, {.constant = &tensor});
  }
  for (int i = 0; const v1::Node& node : message.nodes()) {
    decoder.Declare(fmt::format("node {}", i++), node.name(), {.node = &node});
  }

  std::vector<ValueId> outputs;
  for (const std::string& name : message.outputs()) {
    if (!decoder.Knows(name)) Refuse("output {} is no input, constant or node", Quoted(name));
    outputs.push_back(decoder.Resolve(name));
  }
  // The passes drop the nodes that no output needs, but a mistake in one is still a mistake.
  for (const v1::Node& node : message.nodes()) decoder.Resolve(node.name());
  for (const auto& [name, input] : inputs) {
    if (!decoder.IsUsed(name)) Refuse("input {} is read by no node", Quoted(name));
  }
  for (const auto& [name, tensor] : message.constants()) {
    if (!decoder.IsUsed(name)) Refuse("constant {} is read by no node", Quoted(name));
  }
  return std::move(decoder).Finish(std::move(outputs));
}

}  // namespace convserve::wire
