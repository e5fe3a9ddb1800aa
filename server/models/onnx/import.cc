#include <algorithm>
#include <utility>

#include "kernels/graph/lowering.h"
#include "server/models/onnx/network.h"

namespace convserve::onnx {
namespace {

class Importer {
 public:
  Importer(const Network& network, int64_t most_bytes)
      : network_(network),
        context_(most_bytes),
        symbols_(network.names.size()),
        problems_(network.problems) {}

  Imported Run(std::span<const Shape> shapes) && {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const Network::Port& input = network_.inputs[i];
      if (const auto dtype = DTypeOf(input.element); dtype) {
        symbols_[input.slot] = context_.builder.AddInput({*dtype, shapes[i]});
      }
    }
    for (const auto& [slot, literal] : network_.initializers)
      symbols_[slot] = context_.Add(literal);
    for (const Network::Step& step : network_.steps) Try(step.label, [&] { Add(step); });
    std::vector<ValueId> outputs;
    for (const Network::Port& output : network_.outputs) {
      Try("output " + Quoted(output.name), [&] { AddOutput(output, outputs); });
    }
    if (!problems_.empty()) Refuse("{}", fmt::join(problems_, ". "));

    const auto graph = std::move(context_.builder).Build(std::move(outputs));
    const bool has_samples = graph->reach != Reach::kWholeBatch && !context_.mixes_samples &&
                             std::ranges::none_of(shapes, &Shape::empty);
    return {graph, context_.arithmetic.Finish(), has_samples};
  }

 private:
  template <typename Action>
  void Try(const std::string& label, const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      problems_.push_back(fmt::format("{}: {}", label, error.what()));
    }
  }

  // False if one of them comes from a node that was refused.
  bool SetInputs(std::span<const std::optional<Network::Slot>> slots) {
    std::vector<const Symbol*> inputs;
    bool usable = true;
    for (const auto& slot : slots) {
      inputs.push_back(slot ? &symbols_[*slot] : nullptr);
      const auto* unusable = std::get_if<Unusable>(inputs.back());
      if (!slot || unusable == nullptr) continue;
      if (!unusable->reason.empty())
        Refuse("{} {}", Quoted(network_.names[*slot]), unusable->reason);
      usable = false;
    }
    context_.SetInputs(std::move(inputs));
    return usable;
  }

  void Add(const Network::Step& step) {
    if (!step.lowering || !SetInputs(step.inputs)) return;
    context_.builder.SetLabel(std::make_shared<std::string>(step.label));
    Symbol result = step.lowering(context_);
    for (const auto& slot : step.outputs) {
      if (slot) symbols_[*slot] = result;
      result =
          Unusable{fmt::format("is not the first output of {}, and we have no other", step.label)};
    }
  }

  void AddOutput(const Network::Port& output, std::vector<ValueId>& outputs) {
    const std::optional<Network::Slot> slot = output.slot;
    if (!SetInputs({&slot, 1})) return;
    if (context_.GeluPart(0) != nullptr) Refuse("we have Erf only as a part of GELU");
    const Element element = context_.ElementOf(0);
    if (!DTypeOf(element)) Refuse("it is {}, a dtype that we lack", Name(element));
    if (output.element != Element{} && output.element != element) {
      Refuse("it is declared as {}, but comes out as {}", Name(output.element), Name(element));
    }
    const ValueId value = context_.Tensor(0);
    context_.builder.SetLabel(context_.builder.value(value).label);
    outputs.push_back(InFormat(context_.builder, value, Format::kContiguous));
  }

  const Network& network_;
  Context context_;
  std::vector<Symbol> symbols_;
  std::vector<std::string> problems_;
};

}  // namespace

Imported Import(const Network& network, std::span<const Shape> shapes, int64_t most_bytes) {
  return Importer(network, most_bytes).Run(shapes);
}

}  // namespace convserve::onnx
