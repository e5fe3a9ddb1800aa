#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <list>
#include <optional>
#include <utility>

#include "kernels/tensor/digest.h"

namespace convserve {

struct CacheStats {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t cost = 0;  // of the entries now held
};

// Keeps the most recently used entries whose costs fit a capacity. Not thread-safe.
template <typename T>
class LruCache {
 public:
  explicit LruCache(int64_t capacity) : capacity_(capacity) {}

  // Null if absent. The pointer is good until the next Insert or MakeRoom.
  T* Find(const Digest& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) {
      ++stats_.misses;
      return nullptr;
    }
    ++stats_.hits;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  // Keeps the entry that is there, if any. One that is too costly alone is kept until the next.
  T& Insert(const Digest& key, T value, int64_t cost) {
    if (const auto found = index_.find(key); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
    } else {
      MakeRoom(cost);
      entries_.push_front({key, std::move(value), cost});
      index_.emplace(key, entries_.begin());
      stats_.cost += cost;
    }
    return entries_.front().value;
  }

  // Evicts until an entry of `cost` fits, or nothing is left.
  void MakeRoom(int64_t cost) {
    while (!entries_.empty() && stats_.cost + cost > capacity_) Remove(entries_.back().key);
  }

  void Clear() { MakeRoom(capacity_ + 1); }

  // These two give back what they remove, if anything.
  std::optional<T> Remove(Digest key) {
    const auto found = index_.extract(key);
    if (!found) return std::nullopt;
    std::optional<T> value = std::move(found.mapped()->value);
    stats_.cost -= found.mapped()->cost;
    entries_.erase(found.mapped());
    return value;
  }

  std::optional<T> RemoveOldest() {
    return entries_.empty() ? std::nullopt : Remove(entries_.back().key);
  }

  // Null if there is none. This does not count as a use.
  const T* oldest() const { return entries_.empty() ? nullptr : &entries_.back().value; }

  // Calls `visit(key, value)` for each entry.
  template <typename Visitor>
  void ForEach(const Visitor& visit) const {
    for (const Entry& entry : entries_) visit(entry.key, entry.value);
  }

  int64_t capacity() const { return capacity_; }
  const CacheStats& stats() const { return stats_; }

 private:
  struct Entry {
    Digest key;
    T value;
    int64_t cost;
  };

  int64_t capacity_;
  CacheStats stats_;
  std::list<Entry> entries_;  // most recent first
  absl::flat_hash_map<Digest, typename std::list<Entry>::iterator> index_;
};

}  // namespace convserve
