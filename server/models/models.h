#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/models/version.h"

namespace convserve {

// What serves under one name, and what does not.
struct ModelEntry {
  struct Refusal {
    std::string version;  // empty for the config, or the model as a whole
    std::string error;

    bool operator==(const Refusal&) const = default;
  };

  // A call that names no version gets the first, which is the highest.
  std::map<int64_t, std::shared_ptr<const ModelVersion>, std::greater<>> versions;
  // Never empty if `versions` is. A version is in both if its files have changed for the worse.
  std::vector<Refusal> refusals;
  // For the calls that find no version.
  std::shared_ptr<ModelMeter> meter = std::make_shared<ModelMeter>();
};

// The repository at one moment. It never changes.
struct Models {
  std::filesystem::path folder;
  std::map<std::string, std::shared_ptr<const ModelEntry>> entries;
  // False until each ONNX model that was there at the start has served, or has gone.
  bool ready = true;

  // Both throw kNotFound. The second refuses a version that failed, with the reason. An empty
  // version means the highest that serves.
  const ModelEntry& Entry(const std::string& name) const;
  std::shared_ptr<const ModelVersion> Find(const std::string& name,
                                           const std::string& version) const;

  int64_t refused() const;
  int64_t packed_bytes() const;
};

}  // namespace convserve
