#pragma once

#include <string>
#include <string_view>

#include "server/pipeline/core.h"

namespace convserve {

// A method that tells about the server. It needs no admission, so it answers in any phase and under
// any load.
struct StatusMethod {
  enum class Kind {
    kOnce,
    kEach,   // answers each request of a stream
    kWatch,  // answers again whenever its answer changes
  };

  std::string_view path;
  Kind kind;
  // From a serialized request to a serialized response. Throws Error.
  std::string (*answer)(const Core& core, const std::string& request);
  bool needs_token = false;
};

// Null if there is none of that path.
const StatusMethod* FindStatusMethod(std::string_view path);

}  // namespace convserve
