#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "kernels/runtime/lru_cache.h"
#include "kernels/tensor/clock.h"
#include "kernels/tensor/digest.h"
#include "server/scheduler/costs.h"
#include "server/scheduler/line.h"

namespace convserve {

// The same for all requests of one key.
struct BatchLimits {
  int64_t samples = 1;
  int64_t bytes = 0;  // of inputs and outputs
  Duration delay{};   // how long a batch that is not full waits for more
};

// Decides which requests run together, and when. Requests of one key and priority form a queue.
// Device time is shared by priority, then among queues, then among a queue's callers. It sees no
// tensor and reads no clock. Not thread-safe.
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
    Caller caller = {};
    Digest structure{};                      // Keys that share this cost the same.
    std::optional<BatchLimits> limits = {};  // in place of the batcher's
    Time start_by = Time::max();             // It expires then too, unless it has begun.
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
    int64_t rows = 0;
    // The rest of each request found past its deadline. These have left the queue.
    std::vector<Slice> expired;
    // With nothing ready, when that will change of itself.
    Time retry_at = Time::max();
    Request first;  // any of its requests stands for its queue
    Time expected_end;
  };

  explicit Batcher(BatchLimits limits);

  // The seconds until a request that is added now would end, by what batches have cost so far.
  double Estimate(const Request& request, int workers, Time now);

  void Add(const Request& request, Time now);

  // Takes what is left of a request out of its queue, and returns how many rows that was.
  int64_t Remove(Id id);

  // A request that is past a cap by itself gives one slice, and then queues again at the back.
  Batch Take(Time now);

  // Each batch with slices must come back. Its queue pays for all the time that it held a worker.
  // `computing` is the part that such a batch would take again, or zero if it did not run whole.
  void Finish(const Batch& batch, Duration held, Duration computing, Time now);

  int64_t requests() const { return std::ssize(positions_); }

 private:
  struct Entry {
    Request request;  // `rows` counts those that are left
    int64_t first_row = 0;
    Time ready_at;
  };
  using Position = Line<Entry>::Position;
  struct Queue {
    Line<Entry> line;
    bool hurried = false;  // Its last batch was due, and left some entries behind.
  };
  using Queues = Shares<Digest, Queue>;

  BatchLimits LimitsOf(const Request& request) const { return request.limits.value_or(limits_); }
  void Push(const Entry& entry);
  void Erase(Position position);
  // When the queue's next batch should run.
  Time ReadyAt(const Queue& queue) const;
  // Moves one batch out of the queue, and whatever has expired on the way.
  void Fill(Priority priority, Digest key, Time now, Batch& batch);
  // The most rows that the limits allow in a batch, and the most that one takes now.
  int64_t FullRows(const Request& request) const;
  int64_t BatchRows(const Request& request, Time now);
  double RowSeconds(const Request& request, int64_t waiting_rows, Time now);

  BatchLimits limits_;
  Shares<Priority, Queues> classes_;
  absl::flat_hash_map<Id, Position> positions_;
  LruCache<Costs> costs_;        // by structure
  std::multiset<Time> running_;  // the expected ends of the batches that are out
  Request last_taken_;
  Time contended_until_ = Time::min();
};

}  // namespace convserve
