#pragma once

#include <google/protobuf/io/zero_copy_stream.h>

#include <span>
#include <string_view>

#include "server/wire/work.h"

namespace convserve::wire {

// An RPC that goes through admission.
struct Method {
  std::string_view path;
  std::string_view op;  // the label of its metrics
  // Parses and validates a request. Throws Error.
  Decoded (*decode)(google::protobuf::io::ZeroCopyInputStream& request, Resources& resources);
  bool takes_tensors = true;
};

std::span<const Method> Methods();

}  // namespace convserve::wire
