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
  v1::RunResponse extras;
  for (Work::Extra& extra : work.extras) {
    v1::Tensor& tensor = (*extras.mutable_outputs())[extra.name];
    tensor.set_dtype(EncodeDType(extra.type.dtype));
    tensor.mutable_shape()->Add(extra.type.shape.begin(), extra.type.shape.end());
    tensor.set_data(std::move(extra.bytes));
  }
  work.encode = [names = std::move(names), outputs = std::move(outputs), extras = Reply(extras)](
                    std::span<const Buffer> buffers, const v1::Stats& stats) {
    Reply reply = extras;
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

Decoded RunModel(const ModelVersion& version, std::map<std::string, Input> inputs, Files pictures,
                 bool as_numbers, const Resources& resources) {
  Work work;
  resources.subject.queueing = QueueingOf(version.config, 0, 0);
  const auto types = BindModel(version, std::move(inputs), std::move(pictures), resources, work);
  if (!types) return std::nullopt;
  std::vector<std::string> names;
  names.reserve(types->size());
  for (const Model::Port& output : version.interface.outputs) names.push_back(output.name);
  SetReply(work, std::move(names), *types, as_numbers);
  return work;
}

void Describe(const Model::Port& port, v1::TensorSpec& spec) {
  spec.set_name(port.name);
  spec.set_dtype(EncodeDType(port.type.dtype));
  spec.mutable_shape()->Add(port.type.shape.begin(), port.type.shape.end());
}

void Describe(const ModelVersion& version, v1::Model& message) {
  message.set_version(version.version);
  const pictures::Settings& settings = version.picture_rules.settings;
  message.mutable_preparation()->insert(settings.begin(), settings.end());
  message.set_scores(std::string(pictures::kScoringNames.at(static_cast<size_t>(version.scoring))));
  message.set_batched(version.model->batched());
  message.set_unbatched_reason(version.model->unbatched());
  for (const auto& port : version.interface.inputs) Describe(port, *message.add_inputs());
  for (const auto& port : version.interface.outputs) Describe(port, *message.add_outputs());
}

}  // namespace

Decoded DecodeRun(v1::RunRequest& request, Resources& resources) {
  const ModelVersion* version =
      request.has_model() ? &ChooseVersion(request.model(), request.version(), resources) : nullptr;
  if (request.inputs().size() > kMaxNodes) {
    Refuse("the call has {} inputs; the limit is {}", request.inputs().size(), kMaxNodes);
  }
  bool as_numbers = false;
  std::map<std::string, Input> inputs;
  for (auto* entry : IdsLast(*request.mutable_inputs())) {
    auto& [name, tensor] = *entry;
    as_numbers |= !tensor.values().empty();
    inputs[name] = DecodeInput(fmt::format("inputs[{}]", Quoted(name)), tensor, resources.store);
  }
  Files pictures;
  for (auto& [name, given] : *request.mutable_pictures()) {
    auto& files = *given.mutable_files();
    pictures[name].assign(std::make_move_iterator(files.begin()),
                          std::make_move_iterator(files.end()));
  }
  if (version != nullptr)
    return RunModel(*version, std::move(inputs), std::move(pictures), as_numbers, resources);
  if (!request.has_graph()) Refuse("the call has neither a graph nor a model");
  if (!request.version().empty()) Refuse("version is set, but only a model has versions");
  if (!pictures.empty()) Refuse("pictures is set, but only a model takes pictures");
  return RunGraph(*request.mutable_graph(), inputs, as_numbers, resources);
}

Decoded DecodeListModels(v1::ListModelsRequest& request, Resources& resources) {
  v1::ListModelsResponse response;
  for (const auto& [name, entry] : resources.models.entries) {
    google::protobuf::RepeatedPtrField<v1::Model> rows;
    for (const auto& [number, version] : entry->versions) Describe(*version, *rows.Add());
    for (const auto& [version, error] : entry->refusals) {
      v1::Model& row = *rows.Add();
      row.set_version(version);
      row.set_error(error);
    }
    for (v1::Model& row : rows) row.set_name(name);
    v1::Model& message = *response.add_models() = rows[0];
    for (int row = 0; const auto& [number, version] : entry->versions) {
      if (name != request.labels_of()) break;
      const Labels& labels = version->interface.outputs[0].labels;
      rows[row++].mutable_labels()->insert(labels.begin(), labels.end());
    }
    *message.mutable_versions() = std::move(rows);
  }
  return Answer(response);
}

}  // namespace convserve::wire
