#include "server/wire/repository.h"

#include "kernels/tensor/error.h"

namespace convserve::wire {
namespace {

using Kind = Repository::Order::Kind;

void RefuseAnotherRepository(const std::string& name) {
  if (name.empty()) return;
  Refuse("repository_name is {}; leave it empty, since --models is the only one", Quoted(name));
}

template <typename Request>
Work Order(Kind kind, const Request& request, Resources& resources) {
  const std::string& name = request.model_name();
  resources.subject.model = name.substr(0, Subject::kLongest);
  if (!resources.model_control) {
    throw Error(ErrorCode::kUnimplemented,
                "this server takes no loads and unloads; start it with --model-control");
  }
  RefuseAnotherRepository(request.repository_name());
  if (name.find('/') != std::string::npos) {
    Refuse("model_name is {}; expected the name of a model in --models, not a path", Quoted(name));
  }
  // Both responses are empty.
  Work work = Answer(inference::RepositoryModelLoadResponse());
  work.order = {kind, name};
  return work;
}

void Set(inference::StatisticDuration& message, int64_t count, Duration time) {
  message.set_count(count);
  message.set_ns(std::chrono::nanoseconds(time).count());
}

template <typename Message>
void SetStages(Message& message, int64_t count, const Timings& stages) {
  Set(*message.mutable_compute_input(), count, stages.prepare + stages.upload);
  Set(*message.mutable_compute_infer(), count, stages.compute);
  Set(*message.mutable_compute_output(), count, stages.download);
}

void Describe(const std::string& name, const ModelVersion& version,
              inference::ModelStatistics& message) {
  const ModelMeter::Totals totals = version.meter->totals();
  message.set_name(name);
  message.set_version(version.version);
  message.set_last_inference(totals.last_call.time_since_epoch() / std::chrono::milliseconds(1));
  message.set_inference_count(totals.samples);

  const ModelMeter::Calls& good = totals.calls.front();
  ModelMeter::Calls failed;
  for (const auto& [count, time] : std::span(totals.calls).subspan(1)) {
    failed = {failed.count + count, failed.time + time};
  }
  inference::InferStatistics& calls = *message.mutable_inference_stats();
  Set(*calls.mutable_success(), good.count, good.time);
  Set(*calls.mutable_fail(), failed.count, failed.time);
  Set(*calls.mutable_queue(), good.count, totals.queue);
  SetStages(calls, good.count, totals.stages);
  for (const auto& [size, batches] : totals.batches) {
    message.set_execution_count(message.execution_count() + batches.count);
    inference::InferBatchStatistics& batch = *message.add_batch_stats();
    batch.set_batch_size(size);
    SetStages(batch, batches.count, batches.stages);
  }
}

}  // namespace

Decoded DecodeIndex(inference::RepositoryIndexRequest& request, Resources& resources) {
  RefuseAnotherRepository(request.repository_name());
  const Models& models = resources.models;
  const bool surveys = !request.ready() && !models.folder.empty();
  if (surveys && !resources.may_compile) return std::nullopt;

  inference::RepositoryIndexResponse response;
  const auto add = [&](const std::string& name, const std::string& version,
                       const std::string& reason) {
    auto& row = *response.add_models();
    row.set_name(name);
    row.set_version(version);
    row.set_state(reason.empty() ? "READY" : "UNAVAILABLE");
    row.set_reason(reason);
  };
  for (const auto& [name, entry] : models.entries) {
    for (const auto& [number, version] : entry->versions) add(name, version->version, "");
    if (request.ready()) continue;
    for (const auto& [version, error] : entry->refusals) add(name, version, error);
  }
  if (std::error_code gone; surveys && std::filesystem::is_directory(models.folder, gone)) {
    for (const auto& [name, place] : Survey(models.folder)) {
      if (!models.entries.contains(AsText(name))) add(AsText(name), "", "unloaded");
    }
  }
  return Answer(response);
}

Decoded DecodeLoad(inference::RepositoryModelLoadRequest& request, Resources& resources) {
  Work work = Order(Kind::kLoad, request, resources);
  if (!request.parameters().empty()) {
    Refuse("the call carries {}; a model's config and files come from --models alone",
           Quoted(request.parameters().begin()->first));
  }
  return work;
}

Decoded DecodeUnload(inference::RepositoryModelUnloadRequest& request, Resources& resources) {
  return Order(Kind::kUnload, request, resources);
}

Decoded DecodeStatistics(inference::ModelStatisticsRequest& request, Resources& resources) {
  const Models& models = resources.models;
  const std::shared_ptr<const ModelVersion> asked =
      request.name().empty() ? nullptr : models.Find(request.name(), request.version());
  inference::ModelStatisticsResponse response;
  for (const auto& [name, entry] : models.entries) {
    if (asked && name != request.name()) continue;
    for (const auto& [number, version] : entry->versions) {
      if (asked && !request.version().empty() && version != asked) continue;
      Describe(name, *version, *response.add_model_stats());
    }
  }
  return Answer(response);
}

}  // namespace convserve::wire
