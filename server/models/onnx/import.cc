#include <variant>

#include "server/models/onnx/network.h"

namespace convserve::onnx {
namespace {

class Importer {
 public:
  Importer(const Network& network, int64_t samples, const Folder& folder)
      : network_(network),
        context_(folder, samples),
        symbols_(network.names.size()),
        problems_(network.problems) {}

  Imported Run(std::span<const Shape> shapes, const Overrides& overrides) && {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const Network::Port& input = network_.inputs[i];
      if (const auto dtype = DTypeOf(input.element))
        symbols_[input.slot] = context_.AddInput({*dtype, shapes[i]});
    }
    for (size_t i = 0; const auto& [slot, given] : network_.initializers) {
      const auto found = overrides.find(i++);
      const Literal& literal = found == overrides.end() ? given : Literal(found->second);
      if (const auto* unusable = std::get_if<Unusable>(&literal)) {
        symbols_[slot] = *unusable;
      } else {
        symbols_[slot] = context_.builder.AddConstant(std::get<1>(literal));
      }
    }
    for (const Network::Step& step : network_.steps) Try(*step.label, [&] { Add(step); });

    std::vector<ValueId> outputs;
    std::vector<std::string> names;
    for (const Network::Port& output : network_.outputs) {
      Try("output " + Quoted(output.name), [&] { AddOutput(output, outputs); });
      names.push_back(output.name);
    }
    if (!problems_.empty()) Refuse("{}", problems_.Summary());

    Imported imported;
    for (auto& [value, message] : context_.checks) {
      outputs.push_back(value);
      imported.checks.push_back(std::move(message));
    }
    if (context_.batching) {
      auto [graph, reason] = std::move(*context_.batching).Finish(outputs, names);
      return {std::move(graph), std::move(imported.checks), std::move(reason)};
    }
    imported.graph = std::move(context_.builder).Build(std::move(outputs));
    return imported;
  }

 private:
  template <typename Action>
  void Try(const std::string& label, const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      problems_.Add(label, "", error.what());
    }
  }

  // Nothing if it comes from a node that was refused.
  std::optional<ValueId> Read(Network::Slot slot) const {
    const auto* unusable = std::get_if<Unusable>(&symbols_[slot]);
    if (unusable == nullptr) return std::get<ValueId>(symbols_[slot]);
    if (!unusable->reason.empty()) Refuse("{} {}", Quoted(network_.names[slot]), unusable->reason);
    return {};
  }

  void Add(const Network::Step& step) {
    if (!step.lowering) return;
    std::vector<std::optional<ValueId>> inputs;
    bool usable = true;
    for (const auto& slot : step.inputs) {
      inputs.push_back(slot ? Read(*slot) : std::nullopt);
      usable = usable && (!slot || inputs.back());
    }
    if (!usable) return;
    context_.Begin(step.label, std::move(inputs));
    const std::vector<ValueId> results = step.lowering(context_).values;
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (!step.outputs[i]) continue;
      symbols_[*step.outputs[i]] =
          i < results.size()
              ? Symbol(results[i])
              : Unusable{fmt::format("is output {} of {}, which we lack", i, *step.label)};
    }
  }

  void AddOutput(const Network::Port& output, std::vector<ValueId>& outputs) {
    const std::optional<ValueId> value = Read(output.slot);
    if (!value) return;
    const DType dtype = context_.builder.type(*value).dtype;
    if (dtype == DType::kFloat64) Refuse("it is float64, a dtype that we lack");
    if (output.element != Element{} && DTypeOf(output.element) != dtype) {
      Refuse("it is declared as {}, but comes out as {}", Name(output.element), Name(dtype));
    }
    outputs.push_back(*value);
  }

  using Symbol = std::variant<Unusable, ValueId>;

  const Network& network_;
  Context context_;
  std::vector<Symbol> symbols_;
  Problems problems_;
};

}  // namespace

Imported Import(const Network& network, std::span<const Shape> shapes, const Overrides& overrides,
                bool for_one_sample, const Folder& folder) {
  return Importer(network, for_one_sample ? shapes[0][0] : 0, folder).Run(shapes, overrides);
}

}  // namespace convserve::onnx
