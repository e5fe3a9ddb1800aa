#pragma once

#include <mutex>
#include <set>

#include "grpc/health/v1/health.grpc.pb.h"

namespace convserve {

// The standard health service. gRPC's own says SERVING from the moment that the port opens, and has
// no descriptor for reflection. Thread-safe.
class Health final : public grpc::health::v1::Health::CallbackService {
 public:
  void SetServing(bool serving);
  // Ends the calls of Watch, which would otherwise hold up the server's shutdown.
  void EndWatches();

 private:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;
  class Watcher;

  grpc::ServerUnaryReactor* Check(grpc::CallbackServerContext* context, const Request* request,
                                  Response* response) override;
  grpc::ServerWriteReactor<Response>* Watch(grpc::CallbackServerContext* context,
                                            const Request* request) override;
  Response::ServingStatus StatusOf(const std::string& service) const;

  std::mutex mutex_;  // Guards what follows, and the watchers.
  bool serving_ = false;
  bool ended_ = false;
  std::set<Watcher*> watchers_;
};

}  // namespace convserve
