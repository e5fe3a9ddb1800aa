#include "server/models/folder.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include "kernels/tensor/error.h"
#include "server/models/paths.h"

namespace convserve {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// NAME/.cache/huggingface/download/onnx/FILE is the deepest that matters. Links may make a loop.
constexpr int kDepth = 5;

constexpr auto kFormats = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".plan", "TensorRT"},
    {".engine", "TensorRT"},
    {"model.py", "Python"},
    {".pt", "PyTorch"},
    {".safetensors", "safetensors"},
    {"pytorch_model.bin", "PyTorch"},
    {"saved_model.pb", "TensorFlow"},
    {".graphdef", "TensorFlow"},
    {"model.xml", "OpenVINO"},
    {".dali", "DALI"},
});

bool IsOnnx(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string()) == ".onnx";
}

// Kubernetes' volumes and macOS's archives hold hidden twins of each file.
bool IsHidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

bool IsFolder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

Paths List(const fs::path& folder, std::error_code& error) {
  Paths paths;
  for (fs::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    paths.push_back(next->path());
  }
  std::ranges::sort(paths);
  return paths;
}

// A folder's own stamp would change with each file that comes and goes, so it is only present.
void AddContents(const fs::path& folder, int depth, Place& place) {
  std::error_code error;
  for (const fs::path& path : List(folder, error)) {
    const bool inner = IsFolder(path);
    // A version that is staged in a hidden folder must not hold up the others.
    if (inner && depth == kDepth && IsHidden(path) && path.filename() != ".cache") continue;
    place.contents[path] = inner ? Stamp{} : StampOf(path);
    if (inner && depth > 1) AddContents(path, depth - 1, place);
  }
  if (error && depth == kDepth) place.unlisted = error.message();
}

// Those of a place that are under `folder`, and not hidden.
Paths Under(const Place& place, const fs::path& folder) {
  Paths paths;
  for (const auto& [path, stamp] : place.contents) {
    const auto [rest, inner] = std::ranges::mismatch(folder, path);
    if (rest == folder.end() && std::none_of(inner, path.end(), IsHidden)) paths.push_back(path);
  }
  return paths;
}

Paths NumberedFolders(const Place& place) {
  Paths paths = Under(place, *place.folder);
  std::erase_if(paths, [&](const fs::path& path) {
    return path.parent_path() != *place.folder || !VersionNumber(path.filename().string()) ||
           !IsFolder(path);
  });
  return paths;
}

// Triton lets the file be a folder, which then holds it and its weights.
fs::path ModelFile(const fs::path& folder, const std::string& name) {
  const fs::path path = folder / (name.empty() ? "model.onnx" : name);
  return IsFolder(path) ? path / "model.onnx" : path;
}

// Whether the folder is a model by the rules that leave no doubt.
bool HoldsAModel(const Place& place) {
  return !place.unlisted.empty() || !NumberedFolders(place).empty() ||
         place.contents.contains(*place.folder / "config.pbtxt") ||
         place.contents.contains(*place.folder / "model.onnx");
}

bool LooksLikeAModel(const Place& place) {
  return HoldsAModel(place) || std::ranges::any_of(Under(place, *place.folder), IsOnnx) ||
         !ForeignFormat(place, *place.folder).empty();
}

// For a folder that has no numbered ones.
std::optional<fs::path> OnlyVersion(const Place& place, const std::string& file_name) {
  const fs::path& folder = *place.folder;
  for (const fs::path& file :
       {ModelFile(folder, file_name), ModelFile(folder / "onnx", file_name)}) {
    if (place.contents.contains(file)) return file;
  }
  Paths found = Under(place, folder);
  std::erase_if(found, std::not_fn(IsOnnx));
  if (found.empty()) return std::nullopt;
  if (found.size() == 1 && found[0].parent_path() == folder && file_name.empty()) return found[0];
  Refuse(
      "{} is not where a model is looked for. Use a folder whose name is the version's number, "
      "and the name model.onnx or the config's default_model_filename",
      Quoted(found[0].lexically_relative(folder.parent_path()).string()));
}

}  // namespace

std::map<std::string, Place> Survey(const fs::path& root) {
  std::error_code error;
  const Paths paths = List(root, error);
  if (error) Refuse("--models is {:?}; it cannot be listed: {}", root.string(), error.message());
  std::map<std::string, Place> places;
  for (const fs::path& path : paths) {
    if (!IsHidden(path) && IsOnnx(path) && !IsFolder(path)) {
      places[path.stem()].files.push_back(path);
    }
  }
  for (const fs::path& path : paths) {
    const std::string name = path.filename();
    if (!IsFolder(path)) {
      const std::string plain(absl::StripPrefix(name, "."));
      const auto owner = places.find(plain.substr(0, absl::AsciiStrToLower(plain).rfind(".onnx")));
      if (owner != places.end()) owner->second.contents[path] = StampOf(path);
    } else if (!IsHidden(path) && name != "lost+found") {
      Place inner{.folder = path};
      AddContents(path, kDepth, inner);
      // Beside NAME.onnx, the folder NAME is likely to hold its weights or its sources.
      if (!(places.contains(name) ? HoldsAModel(inner) : LooksLikeAModel(inner))) continue;
      Place& place = places[name];
      inner.files = std::move(place.files);
      place = std::move(inner);
    }
  }
  return places;
}

Layout LayOut(const Place& place, const std::string& file_name) {
  if (!place.unlisted.empty()) Refuse("its folder cannot be listed: {}", place.unlisted);
  if (place.files.size() + place.folder.has_value() > 1) {
    Refuse(
        "the folder holds two models of this name; remove one. A model with a config belongs in "
        "NAME/1/model.onnx");
  }
  if (!place.folder) return {.files = {{1, place.files[0]}}};

  Layout layout{place.folder};
  const Paths numbered = NumberedFolders(place);
  const auto padded = [](const fs::path& path) {
    return path.filename() != "0" && path.filename().string().starts_with('0');
  };
  const bool all_padded = std::ranges::all_of(numbered, padded);
  for (const fs::path& path : numbered) {
    const std::string name = path.filename();
    if (padded(path) && !all_padded) {
      layout.skipped[name] =
          "its name has a leading zero, and another version's has none; rename it";
    } else if (!layout.files.emplace(*VersionNumber(name), ModelFile(path, file_name)).second) {
      layout.skipped[name] = "another folder has the same number; remove one";
    }
  }
  if (numbered.empty()) {
    if (const auto file = OnlyVersion(place, file_name)) layout.files[1] = *file;
    return layout;
  }
  // A link, such as `latest`, is another name for a version.
  for (const fs::path& path : Under(place, *place.folder)) {
    const fs::path top = *path.lexically_relative(*place.folder).begin();
    std::error_code absent;
    if (path.filename() == (file_name.empty() ? "model.onnx" : file_name) &&
        !VersionNumber(top.string()) && !fs::is_symlink(*place.folder / top, absent)) {
      layout.skipped[top] =
          "this model has numbered folders, so each version must be in one; rename or remove this "
          "one";
    }
  }
  return layout;
}

bool HasFiles(const Place& place, const fs::path& folder) {
  return std::ranges::any_of(place.contents, [&](const auto& file) {
    return file.second != Stamp{} && IsInside(file.first, folder);
  });
}

bool MayBeOnnx(const Place& place) {
  bool other = false;
  for (const fs::path& path : Under(place, *place.folder)) {
    const std::string name = absl::AsciiStrToLower(path.filename().string());
    if (name.find(".onnx") != std::string::npos) return true;
    other = other || (!IsFolder(path) && name != "config.pbtxt" && name != "labels.txt");
  }
  return !other;
}

std::string_view ForeignFormat(const Place& place, const fs::path& folder) {
  const Paths paths = Under(place, folder);
  if (std::ranges::any_of(paths, IsOnnx)) return "";
  for (const auto& [ending, format] : kFormats) {
    for (const fs::path& path : paths) {
      if (path.string().ends_with(ending)) return format;
    }
  }
  return "";
}

std::optional<int64_t> VersionNumber(std::string_view text) {
  int64_t number = 0;
  const bool digits = std::ranges::all_of(text, absl::ascii_isdigit);
  if (!digits || !absl::SimpleAtoi(std::string(text), &number)) return std::nullopt;
  return number;
}

}  // namespace convserve
