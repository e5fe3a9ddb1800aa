#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/slice.h>

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/runtime/backend.h"

namespace convserve::wire {

// A serialized message in pieces, so that a tensor goes to the socket from where it was computed.
class Reply {
 public:
  Reply() = default;
  explicit Reply(const google::protobuf::MessageLite& message);
  explicit Reply(const std::string& bytes);
  // Bytes that are shared, not copied.
  Reply(Buffer bytes, int64_t size);

  // Appends a length-delimited field: bytes, a packed list or a message.
  Reply& Add(int field, const Reply& contents);

  const std::vector<grpc::Slice>& slices() const { return slices_; }
  int64_t size() const { return size_; }

 private:
  std::vector<grpc::Slice> slices_;
  int64_t size_ = 0;
};

}  // namespace convserve::wire
