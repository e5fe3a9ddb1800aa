#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace convserve {

// Thrown by a decoder that may not take long, when it comes to work that would: importing a model,
// or folding large constants. The request is then decoded again, in the slow lane.
struct NeedsSlowLane {};

// Runs tasks in order on a thread of its own. gRPC has few threads, and they also answer health
// checks. Thread-safe.
class SlowLane {
 public:
  // `task` must not throw.
  void Add(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    added_.notify_one();
  }

 private:
  void Work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (added_.wait(lock, stop, [&] { return !tasks_.empty(); })) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::function<void()>> tasks_;
  std::jthread thread_{[this](const std::stop_token& stop) { Work(stop); }};
};

}  // namespace convserve
