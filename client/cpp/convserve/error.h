#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace convserve::client {

// gRPC's status codes, with their numbers, so that callers need none of its headers.
enum class StatusCode {
  kCancelled = 1,
  kUnknown,
  kInvalidArgument,
  kDeadlineExceeded,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kAborted,
  kOutOfRange,
  kUnimplemented,
  kInternal,
  kUnavailable,
  kDataLoss,
  kUnauthenticated,
};

// The one exception that the client throws. `what()` is one line that names the cause.
class Error : public std::runtime_error {
 public:
  Error(StatusCode code, const std::string& message, std::string request_id = "")
      : std::runtime_error(message), code_(code), request_id_(std::move(request_id)) {}
  // Bad input that is caught before it is sent gets the code that the server would give.
  explicit Error(const std::string& message) : Error(StatusCode::kInvalidArgument, message) {}

  StatusCode code() const { return code_; }
  // Finds the call in the server's log. Empty if no server refused the call.
  const std::string& request_id() const { return request_id_; }

 private:
  StatusCode code_;
  std::string request_id_;
};

}  // namespace convserve::client
