#pragma once

#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>

#include <span>
#include <string_view>

#include "server/wire/work.h"

namespace convserve::wire {

// An RPC that goes through admission.
struct Method {
  std::string_view path;
  std::string_view op;                            // the label of its metrics
  const google::protobuf::Message& (*request)();  // an empty one
  // Validates a request of that type, and may take its contents. Throws Error.
  Decoded (*decode)(google::protobuf::Message& request, Resources& resources);
  bool takes_tensors = true;

  // Parses and decodes.
  Decoded Parse(google::protobuf::io::ZeroCopyInputStream& bytes, Resources& resources) const;
};

std::span<const Method> Methods();

// The place among Methods() of the one with this label, or one past them.
size_t IndexOf(std::string_view op);

}  // namespace convserve::wire
