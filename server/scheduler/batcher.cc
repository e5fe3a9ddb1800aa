#include "server/scheduler/batcher.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace convserve {
namespace {

constexpr int64_t kRememberedCosts = 4096;
// A caller who has had to wait is likely to come again, so batches stay short for this long.
constexpr Duration kContentionMemory = std::chrono::seconds(10);

}  // namespace

Batcher::Batcher(BatchLimits limits) : limits_(limits), costs_(kRememberedCosts) {}

double Batcher::Estimate(const Request& request, int workers, Time now) {
  const auto load_of_queue = [&](const Queue& queue) {
    const Request& next = queue.line.Next()->item.request;
    const double row_seconds = RowSeconds(next, queue.line.amount(), now);
    return Load{row_seconds * queue.line.amount(), row_seconds * BatchRows(next, now)};
  };
  const auto load_of_class = [&](const Queues& queues) {
    Load sum{};
    for (const Digest& key : queues.order()) {
      const Load load = load_of_queue(queues.at(key));
      sum = {sum.amount + load.amount, std::max(sum.turn, load.turn)};
    }
    return sum;
  };

  const Queues* queues = classes_.Find(request.caller.priority);
  const Queue none;
  const Queue* found = queues != nullptr ? queues->Find(request.key) : nullptr;
  const Line<Entry>& line = (found != nullptr ? *found : none).line;
  const int64_t most = BatchRows(request, now);
  const double row_seconds = RowSeconds(request, line.amount() + request.rows, now);
  double before = row_seconds * line.Before(request.caller, request.rows, most);
  if (queues != nullptr) before += queues->OthersBefore(request.key, before, load_of_queue);
  before += classes_.OthersBefore(request.caller.priority, before, load_of_class);
  for (const Time end : running_) before += std::max(Seconds(end - now), 0.0);
  return before / workers + row_seconds * std::min(most, line.amount() + request.rows);
}

void Batcher::Add(const Request& request, Time now) {
  const bool stranger = request.key != last_taken_.key || request.caller != last_taken_.caller;
  if (stranger && !running_.empty()) contended_until_ = now + kContentionMemory;
  // Waiting for company must leave time to run.
  const Duration wait =
      std::min(LimitsOf(request).delay, (std::min(request.deadline, request.start_by) - now) / 2);
  Push({.request = request, .ready_at = now + wait});
}

int64_t Batcher::Remove(Id id) {
  const auto found = positions_.find(id);
  if (found == positions_.end()) return 0;
  const int64_t rows = found->second->amount;
  Erase(found->second);
  return rows;
}

Batcher::Batch Batcher::Take(Time now) {
  Batch batch;
  const auto next_ready = [&]() -> std::optional<std::pair<Priority, Digest>> {
    for (const Priority priority : classes_.order()) {
      const Queues& queues = classes_.at(priority);
      for (const Digest& key : queues.order()) {
        const Time ready_at = ReadyAt(queues.at(key));
        if (ready_at <= now) return std::pair(priority, key);
        batch.retry_at = std::min(batch.retry_at, ready_at);
      }
    }
    return std::nullopt;
  };
  while (batch.slices.empty()) {
    const auto next = next_ready();
    if (!next) return batch;
    Fill(next->first, next->second, now, batch);
  }
  const std::chrono::duration<double> expected(RowSeconds(batch.first, batch.rows, now) *
                                               batch.rows);
  batch.expected_end = now + std::chrono::duration_cast<Duration>(expected);
  running_.insert(batch.expected_end);
  last_taken_ = batch.first;
  return batch;
}

void Batcher::Finish(const Batch& batch, Duration held, Duration computing, Time now) {
  running_.erase(running_.find(batch.expected_end));
  const Request& first = batch.first;
  classes_.Charge(first.caller.priority, Seconds(held));
  if (Queues* queues = classes_.Find(first.caller.priority)) {
    queues->Charge(first.key, Seconds(held));
  }
  if (computing > Duration{})
    costs_.Insert(first.structure, {}, 1).Learn(batch.rows, computing, now);
}

void Batcher::Push(const Entry& entry) {
  const Request& request = entry.request;
  Line<Entry>& line = classes_.Join(request.caller.priority).Join(request.key).line;
  positions_[request.id] = line.Push(request.caller, request.rows, entry);
}

void Batcher::Erase(Position position) {
  const Request request = position->item.request;
  // The rest of a request is pushed before its old entry goes.
  if (&*positions_.at(request.id) == &*position) positions_.erase(request.id);
  Queues& queues = classes_.at(request.caller.priority);
  Line<Entry>& line = queues.at(request.key).line;
  line.Erase(position);
  if (line.count() == 0) queues.Leave(request.key);
  if (queues.empty()) classes_.Leave(request.caller.priority);
}

Time Batcher::ReadyAt(const Queue& queue) const {
  const Line<Entry>& line = queue.line;
  const Request& next = line.Next()->item.request;
  const BatchLimits limits = LimitsOf(next);
  if (limits.delay == Duration{} || queue.hurried || next.alone ||
      line.amount() >= FullRows(next) || line.count() >= limits.samples) {
    return Time::min();
  }
  Time ready_at = Time::max();
  line.ForEach([&](const Entry& entry) { ready_at = std::min(ready_at, entry.ready_at); });
  return ready_at;
}

void Batcher::Fill(Priority priority, Digest key, Time now, Batch& batch) {
  Queue& queue = classes_.at(priority).at(key);
  batch.first = queue.line.Next()->item.request;
  if (queue.line.connections() > 1 || queue.line.count() < requests()) {
    contended_until_ = now + kContentionMemory;
  }
  const int64_t most = BatchRows(batch.first, now);
  queue.hurried = false;
  // The queue is gone with its last entry.
  for (bool last = false; !last;) {
    const Position position = queue.line.Next();
    Entry entry = position->item;
    Request& request = entry.request;
    if (request.deadline <= now || (entry.first_row == 0 && request.start_by <= now)) {
      batch.expired.push_back({request.id, entry.first_row, request.rows});
    } else {
      const bool full = request.alone || batch.samples == LimitsOf(request).samples;
      if (!batch.slices.empty() && (full || batch.rows + request.rows > most)) {
        queue.hurried = !full && batch.rows + request.rows <= FullRows(request);
        return;
      }
      const int64_t rows = std::min(request.rows, most);
      batch.slices.push_back({request.id, entry.first_row, rows});
      batch.rows += rows;
      batch.samples += request.rows_are_samples ? rows : 1;
      queue.line.Charge(position, rows);
      request.rows -= rows;
      if (request.rows > 0) Push({request, entry.first_row + rows, now});
    }
    last = queue.line.count() == 1;
    Erase(position);
  }
}

int64_t Batcher::FullRows(const Request& request) const {
  const BatchLimits limits = LimitsOf(request);
  const int64_t fitting = std::max<int64_t>(limits.bytes / request.row_bytes, 1);
  return request.rows_are_samples ? std::min(fitting, limits.samples) : fitting;
}

int64_t Batcher::BatchRows(const Request& request, Time now) {
  if (request.alone) return request.rows;
  const Costs* costs = now < contended_until_ ? costs_.Find(request.structure) : nullptr;
  return std::min(FullRows(request), costs != nullptr ? costs->ShortRows(now) : INT64_MAX);
}

double Batcher::RowSeconds(const Request& request, int64_t waiting_rows, Time now) {
  const int64_t batch_rows = std::min(waiting_rows, BatchRows(request, now));
  const Costs* costs = costs_.Find(request.structure);
  return costs != nullptr ? costs->RowSeconds(std::min(request.rows, batch_rows), batch_rows) : 0;
}

}  // namespace convserve
