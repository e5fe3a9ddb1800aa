#include "server/models/models.h"

#include "kernels/tensor/error.h"
#include "server/models/folder.h"

namespace convserve {

const ModelEntry& Models::Entry(const std::string& name) const {
  if (const auto found = entries.find(name); found != entries.end()) return *found->second;
  std::vector<std::string> known;
  known.reserve(entries.size());
  for (const auto& [other, entry] : entries) known.push_back(Quoted(other));
  throw Error(ErrorCode::kNotFound,
              fmt::format("there is no model {}; the server has {}{}", Quoted(name),
                          fmt::join(known, ", "), known.empty() ? "none. See --models" : ""));
}

std::shared_ptr<const ModelVersion> Models::Find(const std::string& name,
                                                 const std::string& version) const {
  const ModelEntry& entry = Entry(name);
  const int64_t number = VersionNumber(version).value_or(-1);
  const auto found = version.empty() ? entry.versions.begin() : entry.versions.find(number);
  if (found != entry.versions.end()) return found->second;
  for (const auto& [refused, error] : entry.refusals) {
    if (VersionNumber(refused) != number) continue;
    Refuse("version {} of model {} could not be loaded: {}", refused, Quoted(name), error);
  }
  if (entry.versions.empty()) {
    Refuse("model {} could not be loaded: {}", Quoted(name), entry.refusals.front().error);
  }
  std::vector<int64_t> served;
  served.reserve(entry.versions.size());
  for (const auto& [other, loaded] : entry.versions) served.push_back(other);
  throw Error(ErrorCode::kNotFound,
              fmt::format("model {} is served in version {}, not {}", Quoted(name),
                          fmt::join(served, " and "), Quoted(version)));
}

int64_t Models::refused() const {
  int64_t count = 0;
  for (const auto& [name, entry] : entries) count += std::ssize(entry->refusals);
  return count;
}

int64_t Models::packed_bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, entry] : entries) {
    for (const auto& [number, version] : entry->versions) bytes += version->model->packed_bytes();
  }
  return bytes;
}

}  // namespace convserve
