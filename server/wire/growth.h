#pragma once

// A message can take many times its size once parsed: an entry of a list of integers grows from one
// byte to eight, and an empty message from two bytes to a hundred.

#include <google/protobuf/io/zero_copy_stream.h>

#include <cstdint>

#include "server/wire/methods.h"

namespace convserve::wire {

// For each byte of a request. One that is this much smaller than a limit needs no check.
inline constexpr int64_t kMostGrowth = 160;

// Refuses a request that would take more than about `limit` bytes once parsed, beside its strings
// and lists of floats, which it skips. Also refuses one that it cannot follow.
void CheckGrowth(const Method& method, google::protobuf::io::ZeroCopyInputStream& request,
                 int64_t limit);

}  // namespace convserve::wire
