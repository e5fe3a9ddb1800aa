#include "server/models/models.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

namespace fs = std::filesystem;

struct Source {
  fs::path file;
  std::string version = "1";
};

// Nothing for a folder with no numbered folder in it, such as one of external weights.
std::optional<Source> HighestVersion(const fs::path& folder) {
  std::optional<Source> source;
  uint64_t highest = 0;
  std::error_code unlisted;
  for (const auto& entry : fs::directory_iterator(folder, unlisted)) {
    const std::string name = entry.path().filename();
    uint64_t version = 0;
    if (std::ranges::all_of(name, absl::ascii_isdigit) && absl::SimpleAtoi(name, &version) &&
        entry.is_directory(unlisted) && (!source || version > highest)) {
      highest = version;
      source = {entry.path() / "model.onnx", std::to_string(version)};
    }
  }
  // So that the reason is reported, and the model not just missing.
  std::error_code absent;
  if (!source && (unlisted || fs::exists(folder / "model.onnx", absent))) {
    return Source{folder / "1" / "model.onnx"};
  }
  return source;
}

std::unique_ptr<const Model> Open(const fs::path& folder, const fs::path& path,
                                  const ModelSettings& settings, Runners runners) {
  const Budget& budget = settings.budget;
  const std::string shown = Quoted(path.lexically_relative(folder).string());
  std::error_code error;
  // This also refuses what is no regular file, where opening might block.
  const auto bytes = static_cast<int64_t>(fs::file_size(path, error));
  if (error) Refuse("{} cannot be read: {}", shown, error.message());
  if (bytes > budget.total) {
    Refuse("the file is {}; the limit is {}, set by --memory-limit", BytesToString(bytes),
           BytesToString(budget.total));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) Refuse("{} cannot be read: {}", shown, std::generic_category().message(errno));
  return std::make_unique<Model>(file, path, settings, runners);
}

// One string that is not UTF-8 would make a whole reply unreadable.
std::string AsText(const std::string& bytes) {
  return google::protobuf::internal::IsStructurallyValidUTF8(bytes) ? bytes : absl::CEscape(bytes);
}

}  // namespace

void Models::Load(const fs::path& folder, const ModelSettings& settings, Runners runners) {
  std::error_code error;
  const fs::directory_iterator listing(folder, error);
  if (error) Refuse("--models is {:?}; it cannot be listed: {}", folder.string(), error.message());
  std::map<std::string, std::vector<Source>> found;
  for (const auto& entry : listing) {
    const fs::path& path = entry.path();
    // Kubernetes' volumes and macOS's archives hold hidden twins of each file.
    if (path.filename().string().starts_with('.')) continue;
    if (entry.is_directory(error)) {
      if (auto source = HighestVersion(path)) found[path.filename()].push_back(*std::move(source));
    } else if (absl::AsciiStrToLower(path.extension().string()) == ".onnx") {
      found[path.stem()].push_back({path});
    }
  }
  for (const auto& [name, sources] : found) {
    Entry& entry = entries_[AsText(name)];
    entry.version = sources[0].version;
    try {
      if (AsText(name) != name) Refuse("the file's name is not UTF-8");
      if (sources.size() > 1) Refuse("the folder holds two models of this name; remove one");
      entry.model = Open(folder, sources[0].file, settings, runners);
    } catch (...) {
      const Error failure = CurrentError();
      if (failure.code() == ErrorCode::kDeviceLost) throw;
      entry.error = AsText(failure.what());
    }
  }
}

const Models::Entry& Models::Find(const std::string& name, const std::string& version) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    std::vector<std::string> known;
    known.reserve(entries_.size());
    for (const auto& [other, entry] : entries_) known.push_back(Quoted(other));
    throw Error(ErrorCode::kNotFound,
                fmt::format("there is no model {}; the server has {}{}", Quoted(name),
                            fmt::join(known, ", "), known.empty() ? "none. See --models" : ""));
  }
  const Entry& entry = found->second;
  if (!version.empty() && version != entry.version) {
    throw Error(ErrorCode::kNotFound, fmt::format("model {} is served in version {}, not {}",
                                                  Quoted(name), entry.version, Quoted(version)));
  }
  if (!entry.model) Refuse("model {} could not be loaded: {}", Quoted(name), entry.error);
  return entry;
}

}  // namespace convserve
