#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "kernels/runtime/lru_cache.h"
#include "kernels/tensor/digest.h"

namespace convserve {

// Finds things that others own, and adds up the cost of those that are alive. It keeps none alive,
// and must outlive them all. Thread-safe.
template <typename T>
class Registry {
 public:
  // Null if absent.
  std::shared_ptr<T> Find(const Digest& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    std::shared_ptr<T> value = found == index_.end() ? nullptr : found->second.lock();
    ++(value ? stats_.hits : stats_.misses);
    return value;
  }

  // Takes the place of any other under `key`. It is counted for as long as the result is held.
  std::shared_ptr<T> Add(const Digest& key, std::shared_ptr<T> value, int64_t cost) {
    T* const raw = value.get();
    std::shared_ptr<T> counted(raw, [=, this, value = std::move(value)](T*) mutable {
      value.reset();
      const std::lock_guard lock(mutex_);
      stats_.cost -= cost;
      const auto found = index_.find(key);
      if (found != index_.end() && found->second.expired()) index_.erase(found);
    });
    const std::lock_guard lock(mutex_);
    index_[key] = counted;
    stats_.cost += cost;
    return counted;
  }

  // For a key that Find has missed, and that another thread may have added since.
  template <typename Make>
  std::shared_ptr<T> FindOrAdd(const Digest& key, int64_t cost, const Make& make) {
    std::shared_ptr<T> value;
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = index_.find(key); found != index_.end()) value = found->second.lock();
    }
    return value ? value : Add(key, make(), cost);
  }

  CacheStats stats() const {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<Digest, std::weak_ptr<T>> index_;
  CacheStats stats_;
};

}  // namespace convserve
