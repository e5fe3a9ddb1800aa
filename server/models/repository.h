#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "server/models/releases.h"
#include "server/models/report.h"
#include "server/telemetry/log.h"

namespace convserve {

struct RepositoryOptions {
  std::filesystem::path folder;  // empty for no models
  std::set<std::string> only;    // empty for all
  Duration poll{};               // zero for never
  // Called once versions that no call needs any more have been freed.
  std::function<void()> freed = [] {};
};

// Keeps the models that are served in step with their folder. Loads run one at a time, on a thread
// of its own, and each ends by swapping the snapshot. Thread-safe.
class Repository {
 public:
  // A change that a caller asks for. `done` is called once, on any thread.
  struct Order {
    enum class Kind { kLoad, kUnload };

    Kind kind;
    std::string name;
    std::function<void(std::optional<Error>)> done = nullptr;
  };

  Repository(RepositoryOptions options, const ModelSettings& settings, Engine& engine,
             const Log& log);
  // Waits for the load in progress. Every order must have ended.
  ~Repository();

  // Loads what is there, and then begins to follow it. Refuses only a folder that cannot be listed.
  void Start();

  std::shared_ptr<const Models> snapshot() const;
  // Has the folder looked at once, without waiting for its files to settle.
  void Refresh();
  void Submit(Order order);

 private:
  void Work();
  void LookAtAll(bool patient);
  void Carry(const Order& order);
  // Each of these two changes `next_`.
  bool Look(const std::string& name, const Place* place, bool patient);
  void Replace(const std::string& name, const std::shared_ptr<const ModelEntry>& entry);
  void Publish();
  void FreeRetired();
  bool Wanted(const std::string& name) const;

  const RepositoryOptions options_;
  const Releases::Context context_;
  const Log& log_;

  // These are the loading thread's.
  std::map<std::string, Releases> releases_;
  std::map<std::string, bool> ordered_;  // the names that callers have loaded or unloaded
  std::set<std::string> unmended_;       // those that keep the replica from being ready
  Models next_;
  std::vector<ModelChange> changes_;                          // since the last swap
  std::vector<std::shared_ptr<const ModelVersion>> retired_;  // Calls may still hold them.
  std::string warning_;                                       // the last about the folder
  int64_t packed_bytes_ = 0;

  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::shared_ptr<const Models> snapshot_;
  std::deque<Order> orders_;
  bool refresh_ = false;
  std::atomic<bool> stopping_ = false;

  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace convserve
