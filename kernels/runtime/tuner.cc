#include "kernels/runtime/tuner.h"

#include <utility>

namespace convserve {

void Tuner::Add(const std::shared_ptr<Tunable>& choice) {
  // Callers choose a model's sizes, and a server that is never idle never empties the queue.
  constexpr size_t kMostWaiting = 1 << 14;
  if (choice->settled()) return;
  const std::lock_guard lock(mutex_);
  if (stats_.spent < budget_ && queue_.size() < kMostWaiting && queued_.insert(choice).second) {
    queue_.push_back(choice);
  }
}

bool Tuner::ready() const {
  const std::lock_guard lock(mutex_);
  return !busy_ && !queue_.empty();
}

void Tuner::Advance() {
  using enum Tunable::Progress;
  std::unique_lock lock(mutex_);
  if (queue_.empty() || std::exchange(busy_, true)) return;
  std::shared_ptr<Tunable> choice = queue_.front().lock();
  const bool alive = choice != nullptr;
  lock.unlock();
  const Time start = Clock::now();
  // If this throws, `busy_` stays set, and nothing more is tried.
  const Tunable::Progress progress = alive ? choice->TryNext() : kKept;
  choice.reset();
  lock.lock();
  busy_ = false;
  stats_.spent += Clock::now() - start;
  if (progress == kMore) return;
  if (alive) ++(progress == kImproved ? stats_.improved : stats_.kept);
  queued_.erase(queue_.front());
  queue_.pop_front();
  // The choice in hand is finished first, since it holds memory until then.
  if (stats_.spent < budget_) return;
  queue_.clear();
  queued_.clear();
}

TuningStats Tuner::stats() const {
  const std::lock_guard lock(mutex_);
  TuningStats stats = stats_;
  stats.waiting = std::ssize(queue_);
  return stats;
}

}  // namespace convserve
