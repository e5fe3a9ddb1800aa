#include "server/wire/metadata.h"

#include "kernels/tensor/error.h"
#include "server/wire/inference_tensors.h"

namespace convserve::wire {

Decoded DecodeServerMetadata(inference::ServerMetadataRequest& /*request*/, Resources& resources) {
  inference::ServerMetadataResponse response;
  response.set_name("convserve");
  response.set_version(CONVSERVE_VERSION);
  for (const char* extension : {"binary_tensor_data", "classification", "model_configuration",
                                "model_repository", "schedule_policy", "statistics"}) {
    response.add_extensions(extension);
  }
  if (resources.regions != nullptr) response.add_extensions("system_shared_memory");
  return Answer(response);
}

Decoded DecodeModelReady(inference::ModelReadyRequest& request, Resources& resources) {
  inference::ModelReadyResponse response;
  try {
    resources.models.Find(request.name(), request.version());
    response.set_ready(true);
  } catch (const Error&) {
    response.set_ready(false);  // The protocol has no place for the reason.
  }
  return Answer(response);
}

Decoded DecodeModelMetadata(inference::ModelMetadataRequest& request, Resources& resources) {
  resources.subject.model = request.name().substr(0, Subject::kLongest);
  const auto version = resources.models.Find(request.name(), request.version());
  inference::ModelMetadataResponse response;
  response.set_name(request.name());
  const auto& versions = resources.models.Entry(request.name()).versions;
  for (auto other = versions.rbegin(); other != versions.rend(); ++other) {
    if (request.version().empty() || other->second == version) {
      response.add_versions(other->second->version);
    }
  }
  response.set_platform(version->config.platform());
  const Interface& interface = version->interface;
  for (const auto& port : interface.inputs) Describe(port.name, port.type, *response.add_inputs());
  for (const auto& port : interface.outputs)
    Describe(port.name, port.type, *response.add_outputs());
  return Answer(response);
}

Decoded DecodeModelConfig(inference::ModelConfigRequest& request, Resources& resources) {
  resources.subject.model = request.name().substr(0, Subject::kLongest);
  inference::ModelConfigResponse response;
  *response.mutable_config() = resources.models.Find(request.name(), request.version())->config;
  response.mutable_config()->set_name(request.name());
  return Answer(response);
}

}  // namespace convserve::wire
