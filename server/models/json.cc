#include "server/models/json.h"

#include <google/protobuf/util/json_util.h>

#include "kernels/tensor/error.h"

namespace convserve {

Json ReadJson(const std::filesystem::path& file, FileReader& reader, std::string_view needed) {
  Json json;
  const std::optional<std::string> text = reader.Text(file);
  if (!text || text->find(needed) == std::string::npos) return json;
  const auto status =
      google::protobuf::util::JsonStringToMessage(*text, json.mutable_struct_value());
  if (!status.ok()) {
    Refuse("{} is not a JSON object: {}", reader.Shown(file), AsText(status.message().ToString()));
  }
  return json;
}

const Json& At(const Json& json, const std::string& key) {
  const auto& fields = json.struct_value().fields();
  const auto found = fields.find(key);
  return found != fields.end() ? found->second : Json::default_instance();
}

bool IsNull(const Json& json) {
  return json.kind_case() == Json::KIND_NOT_SET || json.has_null_value();
}

}  // namespace convserve
