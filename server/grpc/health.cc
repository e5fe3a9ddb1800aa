#include "server/grpc/health.h"

#include <optional>
#include <string>
#include <utility>

namespace convserve {

class Health::Watcher final : public grpc::ServerWriteReactor<Response> {
 public:
  Watcher(Health& health, std::string service) : health_(health), service_(std::move(service)) {}

  // Sends the status if it is news, or ends the call if that is due. The mutex must be held.
  void Advance() {
    if (writing_ || finished_) return;
    const Response::ServingStatus status = health_.StatusOf(service_);
    if (!cancelled_ && sent_ != status) {
      sent_ = status;
      response_.set_status(status);
      writing_ = true;
      StartWrite(&response_);
    } else if (cancelled_ || health_.ended_) {
      finished_ = true;
      Finish({grpc::UNAVAILABLE, "the server is shutting down"});
    }
  }

 private:
  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(health_.mutex_);
    writing_ = false;
    cancelled_ |= !ok;
    Advance();
  }

  void OnCancel() override {
    const std::lock_guard lock(health_.mutex_);
    cancelled_ = true;
    Advance();
  }

  void OnDone() override {
    {
      const std::lock_guard lock(health_.mutex_);
      health_.watchers_.erase(this);
    }
    delete this;
  }

  Health& health_;
  const std::string service_;
  Response response_;
  std::optional<Response::ServingStatus> sent_;
  bool writing_ = false;
  bool cancelled_ = false;
  bool finished_ = false;
};

void Health::SetServing(bool serving) {
  const std::lock_guard lock(mutex_);
  serving_ = serving;
  for (Watcher* watcher : watchers_) watcher->Advance();
}

void Health::EndWatches() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  for (Watcher* watcher : watchers_) watcher->Advance();
}

grpc::ServerUnaryReactor* Health::Check(grpc::CallbackServerContext* context,
                                        const Request* request, Response* response) {
  {
    const std::lock_guard lock(mutex_);
    response->set_status(StatusOf(request->service()));
  }
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(response->status() == Response::SERVICE_UNKNOWN
                      ? grpc::Status(grpc::NOT_FOUND, "no such service; leave the name empty")
                      : grpc::Status::OK);
  return reactor;
}

grpc::ServerWriteReactor<Health::Response>* Health::Watch(grpc::CallbackServerContext* /*context*/,
                                                          const Request* request) {
  const std::lock_guard lock(mutex_);
  Watcher* watcher = *watchers_.insert(new Watcher(*this, request->service())).first;
  watcher->Advance();
  return watcher;
}

Health::Response::ServingStatus Health::StatusOf(const std::string& service) const {
  if (!service.empty() && service != "convserve.v1.ConvService" &&
      service != "inference.GRPCInferenceService") {
    return Response::SERVICE_UNKNOWN;
  }
  return serving_ ? Response::SERVING : Response::NOT_SERVING;
}

}  // namespace convserve
