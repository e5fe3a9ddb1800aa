#include "server/models/labels.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "kernels/tensor/error.h"
#include "server/models/json.h"

namespace convserve {
namespace {

namespace fs = std::filesystem;

Labels FromLines(const std::string& text, const std::string& shown) {
  if (AsText(text) != text) Refuse("{} is not UTF-8 text; save it as that", shown);
  Labels labels;
  for (int64_t index = 0; const auto line : absl::StrSplit(text, '\n')) {
    if (const auto name = absl::StripAsciiWhitespace(line); !name.empty()) {
      labels[index].assign(name.begin(), name.end());
    }
    ++index;
  }
  return labels;
}

Labels FromJson(const Json& names, const std::string& shown) {
  Labels labels;
  for (const auto& [key, name] : names.struct_value().fields()) {
    int64_t index = 0;
    if (!absl::SimpleAtoi(key, &index) || !name.has_string_value()) {
      Refuse("{}: id2label has {}; expected a class's number, with its name", shown, Quoted(key));
    }
    labels[index] = name.string_value();
  }
  return labels;
}

}  // namespace

int64_t LongestOf(const Labels& labels) {
  int64_t longest = 0;
  for (const auto& [index, label] : labels) longest = std::max<int64_t>(longest, std::ssize(label));
  return longest;
}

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
    const Json json = ReadJson(file, reader, "\"id2label\"");
    if (!IsNull(At(json, "id2label"))) return FromJson(At(json, "id2label"), reader.Shown(file));
  }
  return {};
}

}  // namespace convserve
