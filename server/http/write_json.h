#pragma once

// Replies as the Open Inference Protocol spells them. Unlike protobuf's JSON, it has 64-bit
// integers as numbers.

#include <google/protobuf/message.h>

#include <span>
#include <string>

#include "inference/inference.pb.h"
#include "server/wire/reply.h"

namespace convserve::http {

// Every field, but for messages and alternatives that are not set.
std::string ToJson(const google::protobuf::Message& message);
// One field's value. A map becomes the list of its values.
std::string ToJson(const google::protobuf::Message& message, const std::string& field);

// The most that an element takes in `data`.
inline constexpr int64_t kElementBytes = 24;

// Each output has its bytes in `contents`. They are written as `data`, unless `binary` says that
// they follow the JSON or they are in shared memory.
std::string ToJson(const inference::ModelInferResponse& header,
                   std::span<const wire::Reply> contents, const std::vector<bool>& binary);

}  // namespace convserve::http
