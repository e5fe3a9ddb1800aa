#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/graph/graph.h"
#include "kernels/runtime/lru_cache.h"

namespace convserve {

// How a request's inputs and outputs meet the graph that it compiled to. Requests that differ in
// their names or their batch have the same graph.
struct Ports {
  Digest graph{};  // its key in the store
  int64_t rows = 0;
  std::vector<std::string> inputs;  // in the graph's order
  std::vector<TensorType> outputs;
};

// A bounded cache of the tensors that callers have stored, by id, and of their graphs once
// optimised. Evicting an entry does not free it while a call uses it. Thread-safe.
class TensorStore {
 public:
  explicit TensorStore(int64_t bytes) : cache_(bytes) {}

  // These return the copy that is kept.
  std::shared_ptr<const Constant> Put(const std::shared_ptr<const Constant>& tensor) {
    return Keep(tensor->id, tensor, std::ssize(tensor->bytes) + kEntryBytes);
  }
  std::shared_ptr<const Graph> PutGraph(const Digest& key,
                                        const std::shared_ptr<const Graph>& graph) {
    const int64_t bytes = graph->ConstantBytes() + std::ssize(graph->values) * kEntryBytes;
    // A larger one would push out the very tensors that its next call names.
    return bytes > cache_.capacity() / 2 ? graph : Keep(key, graph, bytes);
  }
  std::shared_ptr<const Ports> PutPorts(const Digest& key,
                                        const std::shared_ptr<const Ports>& ports) {
    int64_t bytes = std::ssize(ports->outputs) * kEntryBytes;
    for (const std::string& name : ports->inputs) bytes += std::ssize(name) + kEntryBytes;
    return Keep(key, ports, bytes);
  }

  // Null if unknown.
  std::shared_ptr<const Constant> Find(const Digest& id) { return FindAs<Constant>(id); }
  std::shared_ptr<const Graph> FindGraph(const Digest& key) { return FindAs<Graph>(key); }
  std::shared_ptr<const Ports> FindPorts(const Digest& key) { return FindAs<Ports>(key); }

  CacheStats stats() const {
    const std::lock_guard lock(mutex_);
    return cache_.stats();
  }

 private:
  // What an entry costs beside its bytes, so that tiny ones cannot pile up.
  static constexpr int64_t kEntryBytes = 512;

  template <typename T>
  std::shared_ptr<const T> Keep(const Digest& key, const std::shared_ptr<const T>& value,
                                int64_t bytes) {
    const std::lock_guard lock(mutex_);
    return std::get<std::shared_ptr<const T>>(cache_.Insert(key, value, bytes));
  }

  template <typename T>
  std::shared_ptr<const T> FindAs(const Digest& key) {
    const std::lock_guard lock(mutex_);
    const auto* found = std::get_if<std::shared_ptr<const T>>(cache_.Find(key));
    return found != nullptr ? *found : nullptr;
  }

  mutable std::mutex mutex_;
  LruCache<std::variant<std::shared_ptr<const Constant>, std::shared_ptr<const Graph>,
                        std::shared_ptr<const Ports>>>
      cache_;
};

}  // namespace convserve
