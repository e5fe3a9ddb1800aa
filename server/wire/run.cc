#include "server/wire/run.h"

#include <map>
#include <utility>

#include "kernels/tensor/error.h"
#include "server/wire/graph.h"
#include "server/wire/model.h"

namespace convserve::wire {
namespace {

// The field numbers of any map's entries.
constexpr int kKey = 1;
constexpr int kValue = 2;

void SetReply(Work& work, std::vector<std::string> names, const std::vector<TensorType>& types,
              bool as_numbers) {
  std::vector<Output> outputs;
  int64_t bytes = 0;
  for (const TensorType& type : types) {
    work.reply_bytes += outputs.emplace_back(Output{type, as_numbers}).ReplyBytes();
    bytes += as_numbers ? type.elements() * int64_t{sizeof(double)} : type.bytes();
  }
  CheckOutputBytes(bytes);
  work.encode = [names = std::move(names), outputs = std::move(outputs)](
                    std::span<const Buffer> buffers, const v1::Stats& stats) {
    Reply reply;
    for (size_t i = 0; i < outputs.size(); ++i) {
      reply.Add(v1::RunResponse::kOutputsFieldNumber,
                Reply().Add(kKey, Reply(names[i])).Add(kValue, outputs[i].Encode(buffers[i])));
    }
    return reply.Add(v1::RunResponse::kStatsFieldNumber, Reply(stats));
  };
}

Decoded RunGraph(v1::Graph& message, const std::map<std::string, Input>& inputs, bool as_numbers,
                 Resources& resources) {
  const std::optional<CompiledGraph> compiled = CompileGraph(message, inputs, resources);
  if (!compiled) return std::nullopt;
  const Ports& ports = *compiled->ports;
  Work work{.graph = compiled->graph, .rows = ports.rows};
  work.graph->CheckRunnable(work.rows);
  work.request_bytes = work.graph->ConstantBytes();
  for (const std::string& name : ports.inputs) {
    work.request_bytes += std::ssize(*work.inputs.emplace_back(inputs.at(name).bytes));
  }
  SetReply(work, {message.outputs().begin(), message.outputs().end()}, ports.outputs, as_numbers);
  return work;
}

Decoded RunModel(const Model& model, const std::map<std::string, Input>& inputs, bool as_numbers,
                 const Resources& resources) {
  Work work;
  const auto types = BindModel(model, inputs, resources, work);
  if (!types) return std::nullopt;
  std::vector<std::string> names;
  for (const Model::Port& output : model.outputs()) names.push_back(output.name);
  SetReply(work, std::move(names), *types, as_numbers);
  return work;
}

void Describe(const Model::Port& port, v1::TensorSpec& spec) {
  spec.set_name(port.name);
  spec.set_dtype(EncodeDType(port.type.dtype));
  spec.mutable_shape()->Add(port.type.shape.begin(), port.type.shape.end());
}

}  // namespace

Decoded DecodeRun(v1::RunRequest& request, Resources& resources) {
  resources.subject.model = request.model().substr(0, Subject::kLongest);
  if (request.inputs().size() > kMaxNodes) {
    Refuse("the call has {} inputs; the limit is {}", request.inputs().size(), kMaxNodes);
  }
  bool as_numbers = false;
  std::map<std::string, Input> inputs;
  for (auto& [name, tensor] : *request.mutable_inputs()) {
    as_numbers |= !tensor.values().empty();
    inputs[name] = DecodeInput(fmt::format("inputs[{}]", Quoted(name)), tensor, resources.store);
  }
  if (request.has_model()) {
    return RunModel(*resources.models.Find(request.model()).model, inputs, as_numbers, resources);
  }
  if (!request.has_graph()) Refuse("the call has neither a graph nor a model");
  return RunGraph(*request.mutable_graph(), inputs, as_numbers, resources);
}

Decoded DecodeListModels(v1::ListModelsRequest& /*request*/, Resources& resources) {
  v1::ListModelsResponse response;
  for (const auto& [name, entry] : resources.models.entries()) {
    v1::Model& message = *response.add_models();
    message.set_name(name);
    message.set_version(entry.version);
    message.set_error(entry.error);
    if (!entry.model) continue;
    message.set_batched(entry.model->batched());
    message.set_unbatched_reason(entry.model->unbatched());
    for (const Model::Port& port : entry.model->inputs()) Describe(port, *message.add_inputs());
    for (const Model::Port& port : entry.model->outputs()) Describe(port, *message.add_outputs());
  }
  return Answer(response);
}

}  // namespace convserve::wire
