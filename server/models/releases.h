#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "server/models/folder.h"
#include "server/models/models.h"

namespace convserve {

// Follows the files under one name, and decides which of its versions serve. Not thread-safe.
class Releases {
 public:
  // What every name shares.
  struct Context {
    std::filesystem::path root;
    ModelSettings settings;
    Engine& engine;
  };

  // Loads what is new in `place`, and returns whether entry() has changed. `place` is null if there
  // is nothing under the name.
  //
  // A `patient` look does nothing unless the files are as the look before saw them, and stay so
  // while they are read. Any other also tries again what was refused.
  bool Look(const Context& context, const std::string& name, const Place* place, bool patient);

  // Null if there is no model.
  const std::shared_ptr<const ModelEntry>& entry() const { return entry_; }
  // Whether the files are for another runtime, so that no replica could serve them.
  bool foreign() const { return foreign_; }

 private:
  // The last try at one version.
  struct Attempt {
    std::filesystem::path file;
    Stamps read = {};
    std::string error = {};
    bool inherited = false;  // It took its predecessor's config and labels, and not the folder's.
  };
  using Attempts = std::map<int64_t, Attempt>;
  class Pass;

  Stamps StampsOf(const Place* place) const;

  std::shared_ptr<const ModelEntry> entry_;
  bool foreign_ = false;
  Attempts attempts_;
  std::set<std::filesystem::path> read_;  // Weights may lie outside the place.
  std::optional<Stamps> seen_;            // by the last look
  std::optional<Stamps> acted_on_;
};

}  // namespace convserve
