#include "client/cpp/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <grpcpp/create_channel.h>

#include <algorithm>
#include <array>
#include <limits>
#include <random>
#include <thread>

#include "client/cpp/credentials.h"
#include "client/cpp/messages.h"

namespace convserve::client {
namespace {

using Clock = std::chrono::system_clock;  // The one that gRPC takes deadlines from.
using Seconds = std::chrono::duration<double>;

constexpr int kPauses = 5;
constexpr Seconds kFirstPause{0.05};
constexpr Seconds kLongestTimeout{1e8};  // Years, and yet far from overflowing the clock.

grpc::ChannelArguments Arguments(const Access& access) {
  grpc::ChannelArguments arguments;
  // gRPC would take even loopback through $http_proxy.
  if (MustStayLocal(access)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetLoadBalancingPolicyName("round_robin");
  // A name is looked up again when a connection ends, but by default only every 30 seconds.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // Despite its name, this is how long a connection may take: 20 seconds by default.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 4000);
  // A server that comes back is found within a second, and at once by a new client.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // While a call waits, pings find a server whose machine has gone without a word.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 15'000);
  // Later versions of gRPC wait this long for a ping's answer, even while bytes arrive. On a slow
  // link the answer queues behind a megabyte or more of the reply.
  arguments.SetInt("grpc.http2.ping_timeout_ms", 60'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return arguments;
}

std::string Trailer(const grpc::ClientContext& context, const char* name) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find(name);
  return found != trailers.end() ? std::string(found->second.data(), found->second.size()) : "";
}

// No call has an effect that a repeat could double, so one that was cut off is safe to send again.
bool IsRetryable(const grpc::Status& status, const grpc::ClientContext& context) {
  const grpc::StatusCode code = status.error_code();
  // A stopping server cancels the calls that it has not begun.
  if (code == grpc::UNAVAILABLE || code == grpc::CANCELLED) return true;
  return code == grpc::RESOURCE_EXHAUSTED && Trailer(context, "convserve-retryable") == "true";
}

// Puts the bytes in place of each id, to be stored again. False if there was no id.
bool Inline(const std::vector<Operand>& operands) {
  bool any = false;
  for (const auto& [tensor, field] : operands) {
    if (field->id().empty()) continue;
    field->clear_id();
    field->set_store(true);
    Encode(*tensor, *field);
    any = true;
  }
  return any;
}

}  // namespace

Clock::time_point Deadline(Timeout timeout) {
  if (!timeout) return Clock::time_point::max();
  if (!(timeout->count() >= 0)) {
    throw Error("timeout is " + std::to_string(timeout->count()) + " s; expected 0 or more");
  }
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::min(*timeout, kLongestTimeout));
}

Connection::Connection(const std::string& addresses, const Access& access, Recording* recording)
    : addresses_(addresses), authorization_(Authorization(access)), recording_(recording) {
  const auto credentials = Credentials(access);
  for (const auto piece : absl::StrSplit(addresses, ',')) {
    const std::string address(absl::StripAsciiWhitespace(piece));
    if (address.empty() || address.starts_with("http://") || address.starts_with("https://")) {
      throw Error("the address is '" + addresses +
                  "'; expected HOST:PORT or unix:PATH, or several with commas between");
    }
    if (MustStayLocal(access) && !IsLocal(address)) {
      throw Error("the token would cross the network to " + address +
                  " in the clear; use TLS, or set private_link (--private-link) if something else "
                  "protects the link, such as a service mesh");
    }
    routes_.push_back({grpc::CreateCustomChannel(address, credentials, Arguments(access)),
                       grpc::CreateCustomChannel(address, credentials, Arguments(access))});
  }
}

void Connection::Call(const google::protobuf::Message& request,
                      const std::vector<Operand>& operands, Timeout timeout,
                      const Attempt& attempt) const {
  const Clock::time_point deadline = Deadline(timeout);
  for (const auto& [tensor, field] : operands) {
    if (tensor->id().empty()) {
      Encode(*tensor, *field);
    } else {
      field->set_id(tensor->id());
    }
  }
  thread_local std::minstd_rand random(std::random_device{}());
  std::vector<Route> routes = routes_;
  std::shuffle(routes.begin(), routes.end(), random);

  bool resent = false;
  for (int round = 0;; ++round) {
    Error refusal("");
    for (auto route = routes.begin(); route != routes.end();) {
      grpc::ClientContext context;
      context.set_deadline(deadline);
      AddHeaders(context, request.ByteSizeLong());
      if (recording_ != nullptr && !resent) {
        *recording_ = {request.GetDescriptor()->name(), request.SerializeAsString()};
      }
      const grpc::Status status = attempt(resent ? route->resends : route->calls, context);
      if (status.ok()) {
        if (recording_ != nullptr && (resent || Inline(operands))) {
          recording_->resend = request.SerializeAsString();
        }
        return;
      }
      if (status.error_code() == grpc::NOT_FOUND && Inline(operands)) {
        resent = true;
        continue;
      }
      if (!IsRetryable(status, context)) throw ErrorOf(status, context);
      // A server that is overloaded tells more than one that is absent.
      if (refusal.code() != StatusCode::kResourceExhausted) refusal = ErrorOf(status, context);
      ++route;
    }
    // Jitter keeps callers that were refused together from coming back together.
    const Seconds pause =
        kFirstPause * (1 << round) * std::uniform_real_distribution(0.75, 1.25)(random);
    if (round == kPauses || pause >= deadline - Clock::now()) throw Error(refusal);
    std::this_thread::sleep_for(pause);
  }
}

void Connection::AddHeaders(grpc::ClientContext& context, size_t request_bytes) const {
  const std::string bytes = std::to_string(request_bytes);
  if (request_bytes > std::numeric_limits<int>::max()) {
    throw Error("the request is " + bytes + " bytes; gRPC's limit is 2 GiB");
  }
  context.AddMetadata("convserve-request-bytes", bytes);
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
  if (priority_) {
    constexpr std::array kNames = {"high", "normal", "low"};
    context.AddMetadata("convserve-priority", kNames.at(static_cast<size_t>(*priority_)));
  }
}

Error Connection::ErrorOf(const grpc::Status& status, const grpc::ClientContext& context) const {
  std::string message = status.error_message();
  if (message.empty()) message = "gRPC status " + std::to_string(status.error_code());
  if (status.error_code() == grpc::UNAVAILABLE) {
    message = "no server is available at " + addresses_ + ": " + message;
  }
  absl::RemoveExtraAsciiWhitespace(&message);
  std::replace(message.begin(), message.end(), '\n', ' ');
  return {static_cast<StatusCode>(status.error_code()), message,
          Trailer(context, "convserve-request-id")};
}

}  // namespace convserve::client
