// The channels to a client's servers, and the rules for trying a call again.

#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convserve/client.h"
#include "convserve/v1/convserve.pb.h"

namespace convserve::client {

// A tensor, and the field of a request that it goes into.
struct Operand {
  const Tensor* tensor;
  v1::Tensor* field;
};

// When a call that starts now must end.
std::chrono::system_clock::time_point Deadline(Timeout timeout);

// A call's bytes, for sending again and again.
struct Recording {
  std::string request_name;  // such as Conv2dRequest
  std::string request;
  std::string resend;  // with bytes in place of ids; empty if there are no ids
};

class Connection {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;
  using Attempt = std::function<grpc::Status(const Channel&, grpc::ClientContext&)>;

  // One address. gRPC gives the replicas behind a name turns in a fixed order, so on one channel a
  // tensor would always be resent to the replica after the one that lacks it.
  struct Route {
    Channel calls;
    Channel resends;
  };

  // Each call overwrites `recording`, if there is one, so then threads may not share the calls.
  Connection(const std::string& addresses, const Access& access, Recording* recording = nullptr);

  void set_priority(std::optional<Priority> priority) { priority_ = priority; }

  // Fills in `operands`, which point into `request`, and has `attempt` send that until it succeeds.
  // Throws Error once there is no hope or no time left. Thread-safe.
  void Call(const google::protobuf::Message& request, const std::vector<Operand>& operands,
            Timeout timeout, const Attempt& attempt) const;

  // For a caller that makes its own attempts.
  const std::vector<Route>& routes() const { return routes_; }
  void AddHeaders(grpc::ClientContext& context, size_t request_bytes) const;

 private:
  Error ErrorOf(const grpc::Status& status, const grpc::ClientContext& context) const;

  std::string addresses_;
  std::string authorization_;
  std::optional<Priority> priority_;
  std::vector<Route> routes_;
  Recording* recording_;
};

}  // namespace convserve::client
