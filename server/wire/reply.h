#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/runtime/backend.h"

namespace convserve::wire {

// A serialized message in parts, so that a tensor goes to the socket from where it was computed.
class Reply {
 public:
  // Some bytes of its own, and then `size` shared ones.
  struct Part {
    std::string text;
    Buffer shared;
    int64_t size = 0;
  };

  Reply() = default;
  explicit Reply(const google::protobuf::MessageLite& message);
  explicit Reply(std::string bytes);
  Reply(Buffer bytes, int64_t size);

  Reply& Append(const Reply& more);
  // Appends a length-delimited field: bytes, a packed list or a message.
  Reply& Add(int field, const Reply& contents);

  const std::vector<Part>& parts() const { return parts_; }
  std::string Joined() const;
  int64_t size() const { return size_; }

 private:
  void AddPart(Part part);

  std::vector<Part> parts_;
  int64_t size_ = 0;
};

}  // namespace convserve::wire
