#include "server/wire/reply.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <utility>

namespace convserve::wire {

Reply::Reply(const google::protobuf::MessageLite& message) : Reply(message.SerializeAsString()) {}

Reply::Reply(std::string bytes) { AddPart({std::move(bytes)}); }

Reply::Reply(Buffer bytes, int64_t size) { AddPart({"", std::move(bytes), size}); }

void Reply::AddPart(Part part) {
  size_ += std::ssize(part.text) + part.size;
  if (!parts_.empty() && !parts_.back().shared) {
    part.text = std::move(parts_.back().text.append(part.text));
    parts_.pop_back();
  }
  parts_.push_back(std::move(part));
}

Reply& Reply::Add(int field, const Reply& contents) {
  using Stream = google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> header;
  uint8_t* end = Stream::WriteTagToArray(field << 3 | kLengthDelimited, header.data());
  end = Stream::WriteVarint64ToArray(contents.size_, end);
  AddPart({{header.data(), end}});
  return Append(contents);
}

Reply& Reply::Append(const Reply& more) {
  for (const Part& part : more.parts_) AddPart(part);
  return *this;
}

std::string Reply::Joined() const {
  std::string bytes;
  for (const auto& [text, shared, size] : parts_) {
    bytes.append(text).append(reinterpret_cast<const char*>(shared.get()), size);
  }
  return bytes;
}

}  // namespace convserve::wire
