#include "server/models/labels.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

namespace fs = std::filesystem;

Labels FromLines(const std::string& text, const std::string& shown) {
  if (AsText(text) != text) Refuse("{} is not UTF-8 text; save it as that", shown);
  Labels labels;
  for (int64_t index = 0; const auto line : absl::StrSplit(text, '\n')) {
    if (const auto name = absl::StripAsciiWhitespace(line); !name.empty()) {
      labels[index] = std::string(name);
    }
    ++index;
  }
  return labels;
}

Labels FromJson(const std::string& text, const std::string& shown) {
  google::protobuf::Struct json;
  if (const auto status = google::protobuf::util::JsonStringToMessage(text, &json); !status.ok()) {
    Refuse("{} is not a JSON object: {}", shown, status.message().ToString());
  }
  Labels labels;
  for (const auto& [key, name] : (*json.mutable_fields())["id2label"].struct_value().fields()) {
    int64_t index = 0;
    if (!absl::SimpleAtoi(key, &index) || !name.has_string_value()) {
      Refuse("{}: id2label has {}; expected a class's number, with its name", shown, Quoted(key));
    }
    labels[index] = name.string_value();
  }
  return labels;
}

}  // namespace

Labels ReadLabels(const fs::path& file, FileReader& reader) {
  const std::optional<std::string> text = reader.Text(file);
  if (!text) Refuse("config.pbtxt names the labels {}, which are not there", reader.Shown(file));
  return FromLines(*text, reader.Shown(file));
}

Labels FindLabels(std::span<const fs::path> folders, FileReader& reader) {
  for (const fs::path& folder : folders) {
    const fs::path lines = folder / "labels.txt";
    if (const auto text = reader.Text(lines)) return FromLines(*text, reader.Shown(lines));
    const fs::path file = folder / "config.json";
    // A file of this name may be anyone's, so one that has no labels is not judged.
    if (const auto text = reader.Text(file);
        text && text->find("\"id2label\"") != std::string::npos) {
      return FromJson(*text, reader.Shown(file));
    }
  }
  return {};
}

}  // namespace convserve
