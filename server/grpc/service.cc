#include "server/grpc/service.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>

#include "convserve/v1/convserve.grpc.pb.h"
#include "inference/inference.grpc.pb.h"
#include "server/grpc/access.h"
#include "server/grpc/call.h"
#include "server/grpc/health.h"
#include "server/grpc/transport.h"
#include "server/wire/methods.h"

namespace convserve {
namespace {

// A registered method gets its request only once gRPC holds all of it, which is too late to refuse
// it. So the methods that carry tensors are served as generic streams; callers cannot tell.
class Router final : public grpc::CallbackGenericService {
 public:
  explicit Router(Core& core) : core_(core) {}

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const auto methods = wire::Methods();
    const auto found = std::ranges::find(methods, context->method(), &wire::Method::path);
    if (found == methods.end()) return CallbackGenericService::CreateReactor(context);
    return StartCall(core_, found - methods.begin(), *context);
  }

  Core& core_;
};

// Reflection lists a service only if at least one of its methods is registered.
class InfoService final
    : public v1::ConvService::WithCallbackMethod_GetServerInfo<v1::ConvService::Service> {
 public:
  explicit InfoService(const Core& core) : core_(core) {
    const auto& service = *v1::Tensor::descriptor()->file()->FindServiceByName("ConvService");
    for (int i = 0; i < service.method_count(); ++i) {
      if (service.method(i)->name() != "GetServerInfo") MarkMethodGeneric(i);
    }
  }

 private:
  grpc::ServerUnaryReactor* GetServerInfo(grpc::CallbackServerContext* context,
                                          const v1::GetServerInfoRequest* /*request*/,
                                          v1::GetServerInfoResponse* info) override {
    const Config& config = core_.config;
    info->set_version(CONVSERVE_VERSION);
    info->set_device(core_.device().name);
    info->set_device_description(core_.device().description);
    info->set_cpu_fallback_reason(core_.fallback_reason);
    info->set_max_batch(config.max_batch);
    info->set_max_batch_delay_seconds(Seconds(config.max_batch_delay));
    info->set_memory_limit_bytes(config.budget.total);
    info->set_max_request_bytes(config.budget.max_request());
    info->set_max_output_bytes(std::min(kMaxOutputBytes, config.budget.tensors()));
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(CheckToken(config, *context));
    return reactor;
  }

  const Core& core_;
};

// The Open Inference Protocol's own health checks. Its other methods go to the router.
class InferenceHealth final : public inference::GRPCInferenceService::WithCallbackMethod_ServerLive<
                                  inference::GRPCInferenceService::WithCallbackMethod_ServerReady<
                                      inference::GRPCInferenceService::Service>> {
 public:
  explicit InferenceHealth(const Core& core) : core_(core) {
    const auto& service = *inference::ServerLiveRequest::descriptor()->file()->service(0);
    for (int i = 0; i < service.method_count(); ++i) {
      const std::string& name = service.method(i)->name();
      if (name != "ServerLive" && name != "ServerReady") MarkMethodGeneric(i);
    }
  }

 private:
  grpc::ServerUnaryReactor* ServerLive(grpc::CallbackServerContext* context,
                                       const inference::ServerLiveRequest* /*request*/,
                                       inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Succeed(*context);
  }

  grpc::ServerUnaryReactor* ServerReady(grpc::CallbackServerContext* context,
                                        const inference::ServerReadyRequest* /*request*/,
                                        inference::ServerReadyResponse* response) override {
    response->set_ready(core_.phase == Phase::kServing);
    return Succeed(*context);
  }

  static grpc::ServerUnaryReactor* Succeed(grpc::CallbackServerContext& context) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

  const Core& core_;
};

}  // namespace

struct Service::State {
  explicit State(Core& its_core) : core(its_core), router(core), info(core), inference(core) {}

  Core& core;
  Router router;
  InfoService info;
  InferenceHealth inference;
  Health health;
  int port = 0;
  std::unique_ptr<grpc::Server> server;
  std::jthread heartbeat;
};

Service::Service(Core& core, const Address& address) : state_(std::make_unique<State>(core)) {
  // Never undone. Shutting the library down waits ten seconds for a poller, once a write has
  // blocked.
  grpc_init();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  SetUpTransport(builder, core.config.budget);
  builder.AddListeningPort(address.text, Credentials(core.config), &state_->port);
  builder.RegisterCallbackGenericService(&state_->router);
  builder.RegisterService(&state_->info);
  builder.RegisterService(&state_->inference);
  builder.RegisterService(&state_->health);
  state_->server = builder.BuildAndStart();
  if (!state_->server)
    Refuse("gRPC cannot listen on {}; --log-level debug shows why", address.text);
  state_->heartbeat = KeepCallbacksAwake(*state_->server);
}

Service::~Service() {
  state_->heartbeat = {};
  state_->health.EndWatches();
  state_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
}

int Service::port() const { return state_->port; }

void Service::SetPhase(Phase phase) {
  // In this order, a caller who has just seen SERVING is not turned away.
  if (phase == Phase::kServing) state_->core.phase = phase;
  state_->health.SetServing(phase == Phase::kServing);
  state_->core.phase = phase;
}

}  // namespace convserve
