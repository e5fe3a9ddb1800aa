#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace convserve {

enum class ErrorCode {
  kInvalidArgument,
  kNotFound,
  kResourceExhausted,  // The same call may succeed later.
  kDeadlineExceeded,
  kCancelled,
  kUnavailable,
  kUnauthenticated,
  kUnimplemented,
  kDeviceLost,  // No later work can succeed on this device in this process.
  kInternal,
};

// The one exception that convserve throws. Its message is written for the caller.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// Refuses bad input. The message names the field, the value received and what would fit.
template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::kInvalidArgument, fmt::format(format, std::forward<Args>(args)...));
}

// A caller's text for a message: cut short, escaped and in quotes.
inline std::string Quoted(std::string_view text) {
  return fmt::format("{:?}{}", text.substr(0, 100), text.size() > 100 ? "..." : "");
}

// The exception being handled, as an Error. Call it only inside a catch block.
inline Error CurrentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::kResourceExhausted, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::kInternal, error.what()};
  }
}

}  // namespace convserve
