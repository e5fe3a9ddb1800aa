#include "server/wire/growth.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <string>

#include "kernels/tensor/error.h"

namespace convserve::wire {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Estimates, on the high side, that allow for lists growing by doubling.
constexpr int64_t kFieldBytes = 64;
constexpr int64_t kMessageBytes = 256;
constexpr int64_t kVarintBytes = 16;
static_assert(kFieldBytes + kMessageBytes <= 2 * kMostGrowth);

bool HoldsVarints(const FieldDescriptor& field) {
  const auto type = static_cast<WireFormatLite::FieldType>(field.type());
  return WireFormatLite::WireTypeForFieldType(type) == WireFormatLite::WIRETYPE_VARINT;
}

// Takes a message's cost from `left`. False once that runs out or the bytes make no sense.
bool Charge(const Descriptor& type, CodedInputStream& in, int64_t& left) {
  while (const uint32_t tag = in.ReadTag()) {
    if ((left -= kFieldBytes) < 0) return false;
    const auto wire_type = WireFormatLite::GetTagWireType(tag);
    // No proto3 message has a group, but the parser would keep all that one holds.
    if (wire_type == WireFormatLite::WIRETYPE_START_GROUP) return false;
    if (wire_type != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&in, tag)) return false;
      continue;
    }
    int size = 0;
    if (!in.ReadVarintSizeAsInt(&size)) return false;
    const FieldDescriptor* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (field != nullptr && field->message_type() != nullptr) {
      left -= kMessageBytes;
      const auto [outer, depth_left] = in.IncrementRecursionDepthAndPushLimit(size);
      if (depth_left < 0 || !Charge(*field->message_type(), in, left)) return false;
      in.DecrementRecursionDepthAndPopLimit(outer);
    } else {
      if (field != nullptr && HoldsVarints(*field)) left -= kVarintBytes * size;
      if (!in.Skip(size)) return false;
    }
  }
  return in.ConsumedEntireMessage();
}

}  // namespace

void CheckGrowth(const Method& method, google::protobuf::io::ZeroCopyInputStream& request,
                 int64_t limit) {
  CodedInputStream in(&request);
  int64_t left = limit;
  const Descriptor& type = *method.request().GetDescriptor();
  const bool valid = Charge(type, in, left);
  if (left < 0) {
    Refuse(
        "the request has so many fields or such long lists of integers that it would take over {} "
        "once parsed, which is the limit (256 MiB, or an eighth of --memory-limit if less)",
        BytesToString(limit));
  }
  if (!valid) Refuse("the request is not a valid {} message", type.full_name());
}

}  // namespace convserve::wire
