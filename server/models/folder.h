#pragma once

// Where the models are in a folder. Nothing here opens a file.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/models/files.h"

namespace convserve {

// What lies under one name. It is NAME.onnx or the folder NAME, and need not be a model.
struct Place {
  std::vector<std::filesystem::path> files;  // more than one only if they differ in case
  std::optional<std::filesystem::path> folder;
  // Every file in that folder, or beside that file and named after it, as downloads and weights
  // are.
  Stamps contents;
  std::string unlisted;  // why those may not be all
};

// The places that hold a model of some kind, by name. Refuses a folder that cannot be listed.
std::map<std::string, Place> Survey(const std::filesystem::path& root);

// The versions of one model.
struct Layout {
  std::optional<std::filesystem::path> folder;  // which holds its config and labels
  std::map<int64_t, std::filesystem::path> files;
  std::map<std::string, std::string> skipped;  // the reason, by the folder's name
};

// `file_name` is the config's default_model_filename, or empty. Refuses a place that is ambiguous.
Layout LayOut(const Place& place, const std::string& file_name);

bool HasFiles(const Place& place, const std::filesystem::path& folder);

// Whether a folder has an ONNX file, or nothing that could be another kind of model.
bool MayBeOnnx(const Place& place);

// What the files under `folder` are for, such as "TensorRT", if none is ONNX. Otherwise empty.
std::string_view ForeignFormat(const Place& place, const std::filesystem::path& folder);

// A folder's name, or what a call gives.
std::optional<int64_t> VersionNumber(std::string_view text);

}  // namespace convserve
