#pragma once

#include <google/protobuf/message.h>

#include <string_view>

namespace convserve::http {

// Sets the fields that a JSON object names, as the Open Inference Protocol spells them, and ignores
// its other keys. An input's `data` becomes its entry of raw_input_contents, and the inputs that
// have a `binary_data_size` take theirs from `binary`, in order. Throws Error.
void ReadJson(std::string_view json, std::string_view binary, google::protobuf::Message& message);

}  // namespace convserve::http
