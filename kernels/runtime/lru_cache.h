#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <list>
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
    while (!entries_.empty() && stats_.cost + cost > capacity_) {
      stats_.cost -= entries_.back().cost;
      index_.erase(entries_.back().key);
      entries_.pop_back();
    }
  }

  void Clear() { MakeRoom(capacity_ + 1); }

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
