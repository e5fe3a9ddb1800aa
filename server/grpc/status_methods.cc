#include "server/grpc/status_methods.h"

#include <google/protobuf/descriptor.pb.h>
#include <grpcpp/support/status_code_enum.h>

#include <algorithm>
#include <array>
#include <vector>

#include "convserve/v1/convserve.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"
#include "inference/inference.pb.h"

namespace convserve {
namespace {

namespace health = grpc::health::v1;
namespace reflection = grpc::reflection::v1alpha;
using google::protobuf::FileDescriptor;

constexpr auto kServices = std::to_array<const char*>(
    {"convserve.v1.ConvService", "inference.GRPCInferenceService", "grpc.health.v1.Health",
     "grpc.reflection.v1alpha.ServerReflection"});

health::HealthCheckResponse Watch(const Core& core, const health::HealthCheckRequest& request) {
  health::HealthCheckResponse response;
  const std::string& name = request.service();
  const auto status = [](bool serving) {
    return serving ? health::HealthCheckResponse::SERVING
                   : health::HealthCheckResponse::NOT_SERVING;
  };
  if (name == "live") {
    response.set_status(status(core.phase != Phase::kStarting));
  } else if (name.empty() || name == kServices[0] || name == kServices[1]) {
    response.set_status(status(core.ready()));
  } else {
    response.set_status(health::HealthCheckResponse::SERVICE_UNKNOWN);
  }
  return response;
}

health::HealthCheckResponse Check(const Core& core, const health::HealthCheckRequest& request) {
  health::HealthCheckResponse response = Watch(core, request);
  if (response.status() != health::HealthCheckResponse::SERVICE_UNKNOWN) return response;
  throw Error(ErrorCode::kNotFound, "no such service; leave the name empty, or ask for \"live\"");
}

inference::ServerLiveResponse Live(const Core& /*core*/,
                                   const inference::ServerLiveRequest& /*request*/) {
  inference::ServerLiveResponse response;
  response.set_live(true);
  return response;
}

inference::ServerReadyResponse Ready(const Core& core,
                                     const inference::ServerReadyRequest& /*request*/) {
  inference::ServerReadyResponse response;
  response.set_ready(core.ready());
  return response;
}

v1::GetServerInfoResponse Info(const Core& core, const v1::GetServerInfoRequest& /*request*/) {
  const Config& config = core.config;
  v1::GetServerInfoResponse info;
  info.set_version(CONVSERVE_VERSION);
  info.set_device(core.device().name);
  info.set_device_description(core.device().description);
  info.set_cpu_fallback_reason(core.fallback_reason);
  info.set_max_batch(config.max_batch);
  info.set_max_batch_delay_seconds(Seconds(config.max_batch_delay));
  info.set_memory_limit_bytes(config.budget.total);
  info.set_max_request_bytes(config.budget.max_request());
  info.set_max_output_bytes(std::min(kMaxOutputBytes, config.budget.tensors()));
  return info;
}

// With all that it imports.
void AddFile(const FileDescriptor& file, reflection::FileDescriptorResponse& response) {
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  file.CopyJsonNameTo(&proto);
  response.add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddFile(*file.dependency(i), response);
}

// gRPC's own service takes a thread for each stream, and reads requests of any size.
reflection::ServerReflectionResponse Reflect(const Core& /*core*/,
                                             const reflection::ServerReflectionRequest& request) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  reflection::ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) {
    AddFile(*file, *response.mutable_file_descriptor_response());
  } else if (request.has_list_services()) {
    for (const char* name : kServices) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (const std::string& type = request.all_extension_numbers_of_type();
             pool.FindMessageTypeByName(type) != nullptr) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(type);  // None has any.
  } else {
    response.mutable_error_response()->set_error_code(static_cast<int>(grpc::NOT_FOUND));
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  }
  return response;
}

template <typename Request, auto answer>
std::string Parse(const Core& core, const std::string& bytes) {
  Request request;
  if (!request.ParseFromString(bytes)) {
    Refuse("the request is not a valid {} message", request.GetTypeName());
  }
  return answer(core, request).SerializeAsString();
}

using enum StatusMethod::Kind;

constexpr auto kMethods = std::to_array<StatusMethod>({
    {"/grpc.health.v1.Health/Check", kOnce, Parse<health::HealthCheckRequest, Check>},
    {"/grpc.health.v1.Health/Watch", kWatch, Parse<health::HealthCheckRequest, Watch>},
    {"/inference.GRPCInferenceService/ServerLive", kOnce,
     Parse<inference::ServerLiveRequest, Live>},
    {"/inference.GRPCInferenceService/ServerReady", kOnce,
     Parse<inference::ServerReadyRequest, Ready>},
    {"/convserve.v1.ConvService/GetServerInfo", kOnce, Parse<v1::GetServerInfoRequest, Info>, true},
    // The two versions have the same messages.
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", kEach,
     Parse<reflection::ServerReflectionRequest, Reflect>},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", kEach,
     Parse<reflection::ServerReflectionRequest, Reflect>},
});

}  // namespace

const StatusMethod* FindStatusMethod(std::string_view path) {
  const auto* found = std::ranges::find(kMethods, path, &StatusMethod::path);
  return found != kMethods.end() ? found : nullptr;
}

}  // namespace convserve
