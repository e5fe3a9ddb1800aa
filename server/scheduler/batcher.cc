#include "server/scheduler/batcher.h"

#include <algorithm>

namespace convserve {
namespace {

int64_t Samples(const Batcher::Request& request, int64_t rows) {
  return request.rows_are_samples ? rows : 1;
}

}  // namespace

void Batcher::Add(const Request& request, Time now) {
  // Waiting for company must leave time to run.
  const Duration wait = std::min(limits_.delay, (request.deadline - now) / 2);
  Push({.request = request, .ready_at = now + wait});
}

int64_t Batcher::Remove(const Digest& key, Id id) {
  const auto queue = queues_.find(key);
  if (queue == queues_.end()) return 0;
  const auto found = std::ranges::find_if(
      queue->second, [&](const Entry& entry) { return entry.request.id == id; });
  return found == queue->second.end() ? 0 : Pop(key, found).request.rows;
}

Batcher::Batch Batcher::Take(Time now) {
  Batch batch;
  for (auto front = fronts_.begin(); front != fronts_.end();) {
    const Digest key = front->second;
    const auto [ready_at, count] = Measure(queues_.at(key));
    if (ready_at > now) {
      batch.retry_at = std::min(batch.retry_at, ready_at);
      ++front;
      continue;
    }
    for (size_t i = 0; i < count; ++i) {
      Entry entry = Pop(key, queues_.at(key).begin());
      Request& request = entry.request;
      if (request.deadline <= now) {
        batch.expired.push_back({request.id, entry.first_row, request.rows});
        continue;
      }
      const int64_t rows = std::min(request.rows, MostRows(request));
      batch.slices.push_back({request.id, entry.first_row, rows});
      batch.samples += Samples(request, rows);
      request.rows -= rows;
      if (request.rows > 0) Push({request, entry.first_row + rows, 0, now});
    }
    if (!batch.slices.empty()) break;
    front = fronts_.begin();
  }
  return batch;
}

void Batcher::Push(Entry entry) {
  entry.turn = next_turn_++;
  Queue& queue = queues_[entry.request.key];
  if (queue.empty()) fronts_.emplace(entry.turn, entry.request.key);
  queue.push_back(entry);
  ++requests_;
}

Batcher::Entry Batcher::Pop(const Digest& key, const Queue::iterator& position) {
  Queue& queue = queues_.at(key);
  const Entry entry = *position;
  fronts_.erase(queue.front().turn);
  queue.erase(position);
  if (queue.empty()) {
    queues_.erase(key);
  } else {
    fronts_.emplace(queue.front().turn, key);
  }
  --requests_;
  return entry;
}

std::pair<Time, size_t> Batcher::Measure(const Queue& queue) const {
  constexpr Time kFull = Time::min();
  Time ready_at = Time::max();
  size_t count = 0;
  int64_t samples = 0;
  int64_t bytes = 0;
  for (const Entry& entry : queue) {
    const Request& request = entry.request;
    samples += Samples(request, request.rows);
    bytes += request.rows * request.row_bytes;
    if (request.alone || samples > limits_.samples || bytes > limits_.bytes) {
      return {kFull, std::max<size_t>(count, 1)};
    }
    ready_at = std::min(ready_at, entry.ready_at);
    ++count;
  }
  return {samples == limits_.samples || bytes == limits_.bytes ? kFull : ready_at, count};
}

int64_t Batcher::MostRows(const Request& request) const {
  const int64_t fitting = std::max<int64_t>(limits_.bytes / request.row_bytes, 1);
  return request.rows_are_samples ? std::min(fitting, limits_.samples) : fitting;
}

}  // namespace convserve
