#pragma once

#include <google/protobuf/struct.pb.h>

#include <filesystem>
#include <string>

#include "server/models/files.h"

namespace convserve {

using Json = google::protobuf::Value;

// The object in a file. It is null if the file is absent. A file may be anyone's, so one that does
// not mention `needed` is null too, and is not judged.
Json ReadJson(const std::filesystem::path& file, FileReader& reader, std::string_view needed = "");

// Null if `json` is no object, or lacks the key.
const Json& At(const Json& json, const std::string& key);
bool IsNull(const Json& json);

}  // namespace convserve
