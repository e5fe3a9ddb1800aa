#pragma once

// What a call says of itself before its request is read. Each function throws Error.

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/pipeline/config.h"
#include "server/scheduler/caller.h"

namespace convserve {

using Header = std::optional<std::string_view>;

// Passes if no token is required, or `authorization` bears it.
void CheckToken(const Config& config, Header authorization);

// From convserve-request-bytes.
std::optional<int64_t> SizeHint(Header header);

void CheckRequestSize(const Budget& budget, int64_t bytes);

// From W3C's traceparent. It is empty if the header is absent or malformed, which is no error.
std::string_view TraceIdOf(Header header);

// From convserve-priority.
std::optional<Priority> PriorityOf(Header header);

}  // namespace convserve
