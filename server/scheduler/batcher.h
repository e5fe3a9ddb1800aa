#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "kernels/tensor/clock.h"
#include "kernels/tensor/digest.h"

namespace convserve {

struct BatchLimits {
  int64_t samples = 1;
  int64_t bytes = 0;  // of inputs and outputs
  Duration delay{};   // how long a batch that is not full waits for more
};

// Decides which requests run together: a FIFO for each key, served oldest first. It sees no tensor
// and reads no clock. Not thread-safe.
class Batcher {
 public:
  using Id = uint64_t;

  struct Request {
    Id id = 0;
    Digest key{};
    int64_t rows = 0;  // at least 1
    int64_t row_bytes = 0;
    // How rows count against the cap on samples: each as one, or all as one.
    bool rows_are_samples = true;
    bool alone = false;
    Time deadline = Time::max();
  };

  struct Slice {
    Id id = 0;
    int64_t first_row = 0;
    int64_t rows = 0;

    bool operator==(const Slice&) const = default;
  };

  struct Batch {
    std::vector<Slice> slices;  // empty if nothing is ready
    int64_t samples = 0;
    // The rest of each request found past its deadline. These have left the queue.
    std::vector<Slice> expired;
    // With nothing ready, when that will change of itself.
    Time retry_at = Time::max();
  };

  explicit Batcher(BatchLimits limits) : limits_(limits) {}

  void Add(const Request& request, Time now);

  // Takes what is left of a request out of its queue, and returns how many rows that was.
  int64_t Remove(const Digest& key, Id id);

  // A request that is past a cap by itself gives one slice, and then queues again at the back.
  Batch Take(Time now);

  // The most rows of `request` that one batch takes.
  int64_t MostRows(const Request& request) const;

  int64_t requests() const { return requests_; }

 private:
  struct Entry {
    Request request;  // `rows` counts those that are left
    int64_t first_row = 0;
    uint64_t turn = 0;
    Time ready_at;
  };
  using Queue = std::deque<Entry>;

  void Push(Entry entry);
  Entry Pop(const Digest& key, const Queue::iterator& position);
  // When the batch at the front of `queue` should run, and how many entries it has.
  std::pair<Time, size_t> Measure(const Queue& queue) const;

  BatchLimits limits_;
  absl::flat_hash_map<Digest, Queue> queues_;  // none of them empty
  std::map<uint64_t, Digest> fronts_;          // the queues, by the turn of their first entry
  uint64_t next_turn_ = 0;
  int64_t requests_ = 0;
};

}  // namespace convserve
