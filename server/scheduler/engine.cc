#include "server/scheduler/engine.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace convserve {
namespace {

// Run times scatter, and a reply has yet to travel. Too long an estimate only shortens the queue.
// At three times capacity, 1.5 left up to 1.7% of the accepted calls late, and 2 at most 0.1%.
constexpr double kEstimateMargin = 2;

Batcher::Id IdOf(Job& job) { return std::bit_cast<Batcher::Id>(&job); }
Job& JobOf(const Batcher::Slice& slice) { return *std::bit_cast<Job*>(slice.id); }

Error Expired(Time deadline) {
  return {ErrorCode::kDeadlineExceeded,
          Clock::now() >= deadline
              ? "the deadline passed in the queue"
              : "the call waited past the queue timeout of its model's config"};
}

Batcher::Request Describe(Job& job) {
  const Graph& graph = *job.graph;
  int64_t row_bytes = 0;
  for (const ValueId value : graph.inputs) row_bytes += graph.RowBytes(value);
  for (const ValueId value : graph.outputs) row_bytes += graph.RowBytes(value);
  return {.id = IdOf(job),
          .key = graph.digest,
          .rows = job.rows,
          .row_bytes = row_bytes,
          .rows_are_samples = graph.reach == Reach::kSample,
          .alone = graph.reach == Reach::kWholeBatch,
          .deadline = job.deadline,
          .caller = job.caller,
          .structure = graph.structure,
          .limits = job.limits,
          .start_by = job.start_by};
}

}  // namespace

Engine::Engine(const std::shared_ptr<Device>& device, int workers, BatchLimits limits)
    : runners_(workers), batcher_(limits), running_(workers) {
  for (auto& runner : runners_) runner = std::make_unique<Runner>(device);
  for (size_t i = 0; i < runners_.size(); ++i) workers_.emplace_back([this, i] { Work(i); });
}

Engine::~Engine() {
  const Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void Engine::Borrow(size_t worker, const std::function<void(Runner&)>& chore) {
  std::optional<Error> error;
  Lock lock(mutex_);
  running_[worker].chore = [&] {
    try {
      chore(*runners_[worker]);
    } catch (...) {
      error = CurrentError();
    }
  };
  changed_.notify_all();
  chore_done_.wait(lock, [&] { return !running_[worker].chore; });
  if (!error) return;
  if (error->code() == ErrorCode::kDeviceLost) failure_ = error;
  throw Error(*error);
}

int64_t Engine::Prepare(size_t worker, const Graph& graph, int64_t rows) {
  if (device().info().shares_host_memory()) return runners_[worker]->Prepare(graph, rows);
  int64_t packed_bytes = 0;
  Borrow(worker, [&](Runner& runner) { packed_bytes = runner.Prepare(graph, rows); });
  return packed_bytes;
}

void Engine::TuneWhenIdle(Duration quiet) {
  const Lock lock(mutex_);
  quiet_ = quiet;
  changed_.notify_one();
}

std::optional<Error> Engine::Refusal(const Batcher::Request& request, Time now) {
  if (failure_) return failure_;
  if (request.deadline == Time::max()) return std::nullopt;
  const double left = Seconds(request.deadline - now);
  if (left <= 0) return Expired(request.deadline);
  // With a worker free there is no wait, and running the call is what corrects a stale estimate.
  if (request.rows == 0 || open_jobs_ < std::ssize(runners_)) return std::nullopt;
  const double needed = batcher_.Estimate(request, runners_.size(), now);
  if (needed * kEstimateMargin <= left) return std::nullopt;
  return Error(ErrorCode::kResourceExhausted,
               fmt::format("the server is overloaded: the call would take about {:.3g} s, too near "
                           "its deadline, which is {:.3g} s away",
                           needed, left));
}

void Engine::Submit(Job& job) {
  const Batcher::Request request = Describe(job);
  Lock lock(mutex_);
  in_use_ = true;
  job.arrival_ = Clock::now();
  if (!job.outcome_.error) job.outcome_.error = Refusal(request, job.arrival_);
  if (job.outcome_.error || job.rows == 0) {
    Ended ended = {&job};
    return Deliver(ended, lock);
  }
  job.open_rows_ = job.rows;
  ++open_jobs_;
  batcher_.Add(request, job.arrival_);
  lock.unlock();
  changed_.notify_one();
}

void Engine::Cancel(Job& job) {
  Lock lock(mutex_);
  if (job.arrival_ != Time() && job.open_rows_ == 0) return;
  Ended ended;
  Fail(job, Error(ErrorCode::kCancelled, "the caller has gone"), ended);
  Deliver(ended, lock);
}

std::optional<Error> Engine::failure() const {
  const Lock lock(mutex_);
  return failure_;
}

EngineStats Engine::stats() const {
  const Lock lock(mutex_);
  return {batcher_.requests(), busy_ / std::ssize(runners_)};
}

void Engine::Work(size_t worker) {
  Lock lock(mutex_);
  Ended ended;
  while (!stopping_) {
    if (running_[worker].chore) RunChore(worker, lock);
    // Once the device is lost, no request has reason to wait for company.
    const Batcher::Batch batch = batcher_.Take(failure_ ? Time::max() : Clock::now());
    for (const Batcher::Slice& slice : batch.expired) {
      Fail(JobOf(slice), failure_.value_or(Expired(JobOf(slice).deadline)), ended);
      Close(JobOf(slice), slice.rows, ended);
    }
    if (!batch.slices.empty()) {
      if (batcher_.requests() > 0) changed_.notify_one();
      RunBatch(worker, batch, lock, ended);
    } else if (ended.empty()) {
      Idle(batch.retry_at, lock);
    }
    if (ended.empty()) continue;
    Deliver(ended, lock);
    lock.lock();
  }
}

// It counts as a job, so that no other worker tunes meanwhile.
void Engine::RunChore(size_t worker, Lock& lock) {
  if (batcher_.requests() > 0) changed_.notify_one();
  ++open_jobs_;
  lock.unlock();
  running_[worker].chore();
  lock.lock();
  running_[worker].chore = nullptr;
  if (--open_jobs_ == 0) idle_since_ = Clock::now();
  chore_done_.notify_one();
}

// Waits for a change, or takes one short step of tuning.
void Engine::Idle(Time until, Lock& lock) {
  const bool tunes = quiet_ && !failure_ && open_jobs_ == 0 && device().tuner().ready();
  if (!tunes || Clock::now() < idle_since_ + *quiet_) {
    changed_.wait_until(lock, tunes ? idle_since_ + *quiet_ : until);
    return;
  }
  lock.unlock();
  std::optional<Error> error;
  try {
    device().tuner().Advance();
  } catch (...) {
    error = CurrentError();
  }
  lock.lock();
  if (error && error->code() == ErrorCode::kDeviceLost) failure_ = error;
}

void Engine::RunBatch(size_t worker, const Batcher::Batch& batch, Lock& lock, Ended& ended) {
  const Job& first = JobOf(batch.slices.front());
  Running& running = running_[worker];
  if (running.stop.stop_requested()) running.stop = {};
  running.batch = &batch;
  const std::stop_token stop = running.stop.get_token();
  lock.unlock();
  const Time start = Clock::now();
  Timings timings;
  std::optional<Error> error;
  try {
    std::vector<Piece> pieces;
    pieces.reserve(batch.slices.size());
    for (const Batcher::Slice& slice : batch.slices) {
      pieces.push_back({JobOf(slice).inputs, JobOf(slice).outputs, slice.first_row, slice.rows});
    }
    timings = runners_[worker]->Run(*first.graph, pieces, stop);
    if (!stop.stop_requested()) first.led_batch(batch.samples, timings);
  } catch (...) {
    error = CurrentError();
  }
  const Duration elapsed = Clock::now() - start;
  lock.lock();

  busy_ += elapsed;
  running.batch = nullptr;
  const bool whole = !error && !stop.stop_requested();
  batcher_.Finish(batch, elapsed, whole ? elapsed - timings.prepare : Duration{}, start + elapsed);
  if (error && error->code() == ErrorCode::kDeviceLost) failure_ = error;
  for (const Batcher::Slice& slice : batch.slices) {
    Job& job = JobOf(slice);
    job.outcome_.batch_size = std::max(job.outcome_.batch_size, batch.samples);
    job.outcome_.stages += timings;
    if (error) Fail(job, *error, ended);
    Close(job, slice.rows, ended);
  }
}

// `rows` of the job have left the queue for good. The last ones end it.
void Engine::Close(Job& job, int64_t rows, Ended& ended) {
  if (rows == 0) return;
  job.open_rows_ -= rows;
  if (job.open_rows_ > 0) return;
  ended.push_back(&job);
  if (--open_jobs_ == 0) idle_since_ = Clock::now();
}

// The job ends only once its running slices have: they write to its memory.
void Engine::Fail(Job& job, const Error& error, Ended& ended) {
  if (!job.outcome_.error) job.outcome_.error = error;
  Close(job, batcher_.Remove(IdOf(job)), ended);
  const auto failed = [](const Batcher::Slice& slice) {
    return JobOf(slice).outcome_.error.has_value();
  };
  for (Running& running : running_) {
    if (running.batch != nullptr && std::ranges::all_of(running.batch->slices, failed)) {
      running.stop.request_stop();
    }
  }
}

// Leaves the lock released.
void Engine::Deliver(Ended& ended, Lock& lock) {
  lock.unlock();
  for (Job* job : ended) {
    Outcome& outcome = job->outcome_;
    outcome.queue = std::max(Clock::now() - job->arrival_ - outcome.stages.total(), Duration{});
    // Moved out first, since calling it may destroy the job.
    std::exchange(job->done, nullptr)(Outcome(outcome));
  }
  ended.clear();
}

}  // namespace convserve
