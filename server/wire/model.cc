#include "server/wire/model.h"

#include <algorithm>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve::wire {

size_t FindPort(std::string_view what, const std::vector<Model::Port>& ports,
                const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Model::Port::name);
  if (found != ports.end()) return found - ports.begin();
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Model::Port& port : ports) names.push_back(Quoted(port.name));
  Refuse("the model has no {} {}; it has {}", what, Quoted(name), fmt::join(names, ", "));
}

std::vector<TensorType> BindModel(const Model& model, const std::map<std::string, Input>& inputs,
                                  const Resources& resources, Work& work) {
  for (const auto& [name, input] : inputs) FindPort("input", model.inputs(), name);
  std::vector<TensorType> types;
  for (const auto& [name, type] : model.inputs()) {
    const auto found = inputs.find(name);
    if (found == inputs.end()) Refuse("input {} is missing: {}", Quoted(name), ToString(type));
    types.push_back(found->second.type);
    work.request_bytes += std::ssize(*work.inputs.emplace_back(found->second.bytes));
  }
  Model::Program program = model.Compile(types, resources.may_be_slow);
  work.graph = std::move(program.graph);
  work.rows = program.rows;
  return std::move(program.outputs);
}

}  // namespace convserve::wire
