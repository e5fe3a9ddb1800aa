#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "server/models/model.h"

namespace convserve {

// The models in a folder: each NAME.onnx, and each NAME/VERSION/model.onnx of the highest version.
// Load comes first; from then on it is read-only, and so thread-safe.
class Models {
 public:
  struct Entry {
    std::string version;
    std::unique_ptr<const Model> model;  // null if it could not be loaded
    std::string error;                   // and why
  };

  // Refuses only a folder that cannot be listed. A model that fails keeps its reason.
  void Load(const std::filesystem::path& folder, const ModelSettings& settings, Runners runners);

  const std::map<std::string, Entry>& entries() const { return entries_; }

  // An entry that has its model. An empty version means the one that is served. Throws kNotFound
  // for an unknown name or version, and refuses a model that failed with the reason.
  const Entry& Find(const std::string& name, const std::string& version = "") const;

 private:
  std::map<std::string, Entry> entries_;
};

}  // namespace convserve
