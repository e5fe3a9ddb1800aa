#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "kernels/runtime/runner.h"
#include "kernels/tensor/error.h"
#include "server/scheduler/batcher.h"

namespace convserve {

// How a job ended. The stages are those of the batches that it ran in.
struct Outcome {
  std::optional<Error> error;
  int64_t batch_size = 0;
  Duration queue{};
  Timings stages;
};

// One request's work. Its owner keeps it, and the memory that it points to, until `done` is called.
class Job {
 public:
  std::shared_ptr<const Graph> graph;
  int64_t rows = 0;
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
  Time deadline = Time::max();
  Caller caller;
  std::optional<BatchLimits> limits;  // in place of the engine's
  Time start_by = Time::max();
  // Told of each batch that succeeds with this job first in it, before the job ends.
  std::function<void(int64_t samples, const Timings&)> led_batch = [](int64_t, const Timings&) {};
  // Called exactly once, with no lock held, on any thread. It may be a worker, so be brief.
  std::function<void(const Outcome&)> done;

 private:
  friend class Engine;

  Outcome outcome_;
  Time arrival_;
  int64_t open_rows_ = 0;  // queued or running
};

struct EngineStats {
  int64_t queued_requests = 0;
  Duration busy{};  // averaged over the workers
};

// Batches jobs and runs them, on workers that each have a runner. Thread-safe.
class Engine {
 public:
  Engine(const std::shared_ptr<Device>& device, int workers, BatchLimits limits);
  // Every job must have ended.
  ~Engine();

  // Has a worker run `chore` between two batches, waits for that, and throws what it throws. One
  // thread may call this at a time.
  void Borrow(size_t worker, const std::function<void(Runner&)>& chore);
  // As Runner::Prepare. It borrows the worker unless the device is the host.
  int64_t Prepare(size_t worker, const Graph& graph, int64_t rows);
  // Whether any job has come yet.
  bool in_use() const { return in_use_; }
  // From now on, a worker advances the device's tuning whenever no job has been open for `quiet`.
  void TuneWhenIdle(Duration quiet);

  // Refuses at once a job that would come too near its deadline.
  void Submit(Job& job);

  // Spends no more on the job: a batch that holds no other live job stops between two steps. It may
  // be called before Submit, and after the job has ended.
  void Cancel(Job& job);

  // The error that made the device unusable, if any. No job succeeds after it.
  std::optional<Error> failure() const;

  EngineStats stats() const;
  size_t workers() const { return runners_.size(); }
  Device& device() const { return runners_.front()->device(); }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Ended = std::vector<Job*>;

  // The batch that a worker is running, if any, and the means to stop it.
  struct Running {
    const Batcher::Batch* batch = nullptr;
    std::stop_source stop;
    std::function<void()> chore;  // to run before its next
  };

  void Work(size_t worker);
  void RunChore(size_t worker, Lock& lock);
  void Idle(Time until, Lock& lock);
  void RunBatch(size_t worker, const Batcher::Batch& batch, Lock& lock, Ended& ended);
  std::optional<Error> Refusal(const Batcher::Request& request, Time now);
  void Close(Job& job, int64_t rows, Ended& ended);
  void Fail(Job& job, const Error& error, Ended& ended);
  static void Deliver(Ended& ended, Lock& lock);

  std::vector<std::unique_ptr<Runner>> runners_;
  std::atomic<bool> in_use_ = false;

  mutable std::mutex mutex_;  // Guards what follows, and the private fields of jobs.
  std::condition_variable changed_;
  std::condition_variable chore_done_;
  Batcher batcher_;
  std::vector<Running> running_;  // for each worker
  int64_t open_jobs_ = 0;
  Duration busy_{};
  std::optional<Duration> quiet_;
  Time idle_since_;
  std::optional<Error> failure_;
  bool stopping_ = false;

  std::vector<std::jthread> workers_;  // Last, so that they end first.
};

}  // namespace convserve
