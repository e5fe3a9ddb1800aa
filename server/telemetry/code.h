#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {

// How a call ended. Empty if it succeeded.
using Code = std::optional<ErrorCode>;

// The codes that a call can end with, as gRPC spells them.
inline constexpr auto kCodes = std::to_array<std::pair<Code, std::string_view>>({
    {std::nullopt, "OK"},
    {ErrorCode::kCancelled, "CANCELLED"},
    {ErrorCode::kInvalidArgument, "INVALID_ARGUMENT"},
    {ErrorCode::kDeadlineExceeded, "DEADLINE_EXCEEDED"},
    {ErrorCode::kNotFound, "NOT_FOUND"},
    {ErrorCode::kResourceExhausted, "RESOURCE_EXHAUSTED"},
    {ErrorCode::kUnavailable, "UNAVAILABLE"},
    {ErrorCode::kUnauthenticated, "UNAUTHENTICATED"},
    {ErrorCode::kUnimplemented, "UNIMPLEMENTED"},
    {ErrorCode::kInternal, "INTERNAL"},
});

inline size_t IndexOf(Code code) {
  if (code == ErrorCode::kDeviceLost) code = ErrorCode::kUnavailable;
  size_t index = 0;
  while (index + 1 < kCodes.size() && kCodes[index].first != code) ++index;
  return index;
}

inline std::string_view CodeName(Code code) { return kCodes[IndexOf(code)].second; }

}  // namespace convserve
