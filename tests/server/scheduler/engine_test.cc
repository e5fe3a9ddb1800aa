#include "server/scheduler/engine.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <numeric>
#include <random>

#include "tests/server/scheduler/gated_backend.h"

namespace convserve::testing {
namespace {

using enum ErrorCode;
using namespace std::chrono_literals;
using Rows = std::vector<int64_t>;

std::atomic<int32_t> next_number = 1;

// A job whose right output is its input, which no other job has. Widths name the queues.
class Caller {
 public:
  explicit Caller(int64_t rows = 1, int64_t width = 1, int steps = 1)
      : in_(rows * width), out_(in_.size()) {
    std::iota(in_.begin(), in_.end(), next_number.fetch_add(std::ssize(in_)));
    GraphBuilder builder;
    ValueId output = builder.AddInput({DType::kInt32, {rows, 1, 1, width}});
    for (int i = 0; i < steps; ++i) output = builder.AddNode(Pad{}, {output});
    job.graph = std::move(builder).Build({output});
    job.rows = rows;
    job.inputs = {reinterpret_cast<const std::byte*>(in_.data())};
    job.outputs = {reinterpret_cast<std::byte*>(out_.data())};
    // A second call throws, which ends the program.
    const auto promise = std::make_shared<std::promise<Outcome>>();
    outcome_ = promise->get_future();
    job.done = [promise](const Outcome& outcome) { promise->set_value(outcome); };
  }

  bool ended() const { return outcome_.wait_for(0ms) == std::future_status::ready; }

  // These wait for the job's end.
  const Outcome& outcome() const { return outcome_.get(); }
  bool Succeeds() const { return !outcome().error && out_ == in_; }
  bool Fails(ErrorCode code) const {
    const std::optional<Error>& error = outcome().error;
    return error && error->code() == code;
  }

  Job job;

 private:
  std::vector<int32_t> in_;
  std::vector<int32_t> out_;
  std::shared_future<Outcome> outcome_;
};

struct Rig {
  explicit Rig(int workers = 1, Duration delay = {})
      : engine(std::make_shared<Device>(std::make_unique<GatedBackend>(gate),
                                        DeviceLimits{1 << 20, 1 << 20, 512, 1h}),
               workers, {.samples = 4, .bytes = 1 << 20, .delay = delay}) {}

  // Returns once the job is at the gate, as batch `number`.
  void Occupy(Caller& caller, size_t number = 1) {
    engine.Submit(caller.job);
    gate.AwaitBatches(number);
  }

  void Observe(Caller& caller) {
    caller.job.led_batch = [this](int64_t samples, const Timings&) { observed_samples += samples; };
  }

  Gate gate;
  std::atomic<int64_t> observed_samples = 0;
  Engine engine;
};

TEST(Engine, BatchesGrowWhileTheDeviceIsBusy) {
  Rig rig;
  Caller first(1, 7);
  Caller one(1);
  Caller other_shape(1, 5);
  Caller two(2);
  for (Caller* caller : {&first, &one, &other_shape, &two}) rig.Observe(*caller);
  rig.Occupy(first);
  for (Caller* caller : {&one, &other_shape, &two}) rig.engine.Submit(caller->job);
  EXPECT_EQ(rig.engine.stats().queued_requests, 3);
  rig.gate.Open();
  for (const Caller* caller : {&first, &one, &other_shape, &two}) EXPECT_TRUE(caller->Succeeds());
  EXPECT_EQ(rig.gate.AwaitBatches(3), (Rows{1, 3, 1}));
  EXPECT_EQ(one.outcome().batch_size, 3);
  EXPECT_EQ(other_shape.outcome().batch_size, 1);
  EXPECT_EQ(rig.observed_samples, 5);
}

TEST(Engine, ADelayedBatchRunsWhenItIsFullOrItsTimeHasCome) {
  for (const auto& [delay, rows] : {std::pair<Duration, int>{1h, 3}, {1ms, 1}}) {
    Rig rig(1, delay);
    rig.gate.Open();
    Caller first;
    Caller second(rows);
    rig.engine.Submit(first.job);
    rig.engine.Submit(second.job);
    EXPECT_TRUE(first.Succeeds());
    EXPECT_TRUE(second.Succeeds());
  }
}

TEST(Engine, AJobsOwnLimitsTakeThePlaceOfTheEngines) {
  Rig rig(1, 1h);
  rig.gate.Open();
  Caller large(13);
  large.job.limits = {.samples = 6, .bytes = 1 << 20};
  rig.engine.Submit(large.job);
  EXPECT_TRUE(large.Succeeds());
  EXPECT_EQ(rig.gate.AwaitBatches(3), (Rows{6, 6, 1}));
}

TEST(Engine, AJobThatHasNotBegunInTimeExpires) {
  Rig rig;
  Caller first;
  Caller late;
  rig.Occupy(first);
  late.job.start_by = Clock::now();
  rig.engine.Submit(late.job);
  rig.gate.Open();
  EXPECT_TRUE(late.Fails(ErrorCode::kDeadlineExceeded));
  EXPECT_TRUE(first.Succeeds());
}

TEST(Engine, AWorkerIsLentBetweenBatchesAndPassesOnTheFailure) {
  Rig rig;
  Caller first;
  rig.Occupy(first);
  auto borrowed = std::async(std::launch::async, [&] {
    rig.engine.Borrow(0, [&](Runner&) {
      EXPECT_TRUE(first.ended());
      throw Error(ErrorCode::kDeviceLost, "gone");
    });
  });
  rig.gate.Open();
  EXPECT_THROW(borrowed.get(), Error);
  EXPECT_TRUE(rig.engine.failure());
}

TEST(Engine, ASmallJobEndsBetweenTheSlicesOfALargeOne) {
  Rig rig;
  Caller large(10);
  Caller small(1, 5);
  rig.Occupy(large);
  rig.engine.Submit(small.job);
  for (int batch = 0; batch < 2; ++batch) rig.gate.Pass();
  EXPECT_TRUE(small.Succeeds());
  EXPECT_FALSE(large.ended());
  rig.gate.Open();
  EXPECT_TRUE(large.Succeeds());
  EXPECT_EQ(large.outcome().batch_size, 4);
}

TEST(Engine, JobsThatAreEmptyCancelledOrLateEndWithoutTheWorker) {
  Rig rig;
  Caller running;
  Caller empty(0);
  Caller cancelled_early;
  Caller cancelled_in_queue;
  Caller late;
  rig.Occupy(running);
  rig.engine.Cancel(cancelled_early.job);
  late.job.deadline = Clock::now();
  for (Caller* caller : {&empty, &cancelled_early, &cancelled_in_queue, &late}) {
    rig.engine.Submit(caller->job);
  }
  rig.engine.Cancel(cancelled_in_queue.job);
  EXPECT_TRUE(empty.Succeeds());
  EXPECT_TRUE(cancelled_early.Fails(kCancelled));
  EXPECT_TRUE(cancelled_in_queue.Fails(kCancelled));
  EXPECT_TRUE(late.Fails(kDeadlineExceeded));
  EXPECT_EQ(rig.engine.stats().queued_requests, 0);

  rig.gate.Open();
  EXPECT_TRUE(running.Succeeds());
  for (Caller* ended : {&running, &empty, &cancelled_in_queue}) rig.engine.Cancel(ended->job);
  EXPECT_EQ(rig.gate.AwaitBatches(1), Rows{1});
}

TEST(Engine, ACancelledJobKeepsItsMemoryUntilItsRunningSlicesEnd) {
  Rig rig(2);
  Caller large(20);
  rig.Occupy(large, 2);
  rig.engine.Cancel(large.job);
  rig.gate.Pass();
  Caller next;
  rig.Occupy(next, 3);
  EXPECT_FALSE(large.ended());
  rig.gate.Open();
  EXPECT_TRUE(large.Fails(kCancelled));
  EXPECT_TRUE(next.Succeeds());
  EXPECT_EQ(rig.gate.AwaitBatches(3), (Rows{4, 4, 1}));
}

TEST(Engine, SpendsNothingOnAJobThatExpiredInTheQueue) {
  Rig rig;
  Caller running;
  Caller hurried(2);
  Caller calm(1);
  rig.Occupy(running);
  hurried.job.deadline = Clock::now() + 2ms;
  rig.engine.Submit(hurried.job);
  rig.engine.Submit(calm.job);
  while (Clock::now() < hurried.job.deadline) std::this_thread::yield();
  rig.gate.Open();
  EXPECT_TRUE(hurried.Fails(kDeadlineExceeded));
  EXPECT_TRUE(calm.Succeeds() && running.Succeeds());
  EXPECT_EQ(rig.gate.AwaitBatches(2), (Rows{1, 1}));
}

// Days of work even at a nanosecond a row. Such a job is cancelled before any row is touched.
constexpr int64_t kEndlessRows = int64_t{1} << 48;

// A rig that has timed a job of `rows`, and whose worker is now held.
struct BusyRig : Rig {
  explicit BusyRig(int64_t rows) {
    Caller measured(rows);
    gate.Pass();
    engine.Submit(measured.job);
    EXPECT_TRUE(measured.Succeeds());
    Occupy(running, 2);
  }
  ~BusyRig() {
    gate.Open();
    EXPECT_TRUE(running.Succeeds());
  }

  bool Refuses(int64_t rows) {
    Caller caller;
    caller.job.rows = rows;
    caller.job.deadline = Clock::now() + 24h;
    engine.Submit(caller.job);
    engine.Cancel(caller.job);
    return caller.Fails(kResourceExhausted);
  }

  Caller running;
};

TEST(Engine, RefusesOnArrivalAJobThatWouldPassItsDeadline) {
  BusyRig rig(4);
  EXPECT_FALSE(rig.Refuses(4));
  EXPECT_TRUE(rig.Refuses(kEndlessRows));
}

TEST(Engine, WhatSmallJobsCostIsNotHeldAgainstLargeOnes) {
  EXPECT_FALSE(BusyRig(1).Refuses(kEndlessRows));
}

TEST(Engine, ASmallJobIsChargedOneSliceOfALargeOneAhead) {
  BusyRig rig(4);
  Caller large;
  large.job.rows = kEndlessRows;
  rig.engine.Submit(large.job);
  EXPECT_FALSE(rig.Refuses(4));
  rig.engine.Cancel(large.job);
}

TEST(Engine, ABatchStopsBetweenStepsOnceAllOfItsJobsHaveEnded) {
  for (const bool all : {false, true}) {
    Rig rig;
    Caller before(1, 5);
    Caller one(1, 1, 3);
    Caller two(1, 1, 3);
    rig.Occupy(before);
    rig.engine.Submit(one.job);
    rig.engine.Submit(two.job);
    rig.gate.Pass();
    rig.gate.AwaitBatches(2);
    rig.engine.Cancel(one.job);
    if (all) rig.engine.Cancel(two.job);
    rig.gate.Open();
    EXPECT_TRUE(one.Fails(kCancelled) && (all ? two.Fails(kCancelled) : two.Succeeds()));
    EXPECT_EQ(rig.gate.AwaitBatches(2), (all ? Rows{1, 2} : Rows{1, 2, 2, 2}));

    Caller next(1, 1, 3);
    rig.engine.Submit(next.job);
    EXPECT_TRUE(next.Succeeds());
  }
}

TEST(Engine, AFailedBatchFailsItsOwnJobsAlone) {
  for (const auto& [failure, code] :
       {std::pair{std::make_exception_ptr(Error(kResourceExhausted, "full")), kResourceExhausted},
        {std::make_exception_ptr(std::bad_alloc()), kResourceExhausted},
        {std::make_exception_ptr(std::logic_error("a bug")), kInternal}}) {
    Rig rig;
    Caller before(1, 7);
    Caller one;
    Caller two;
    Caller sliced(20, 5);
    Caller after(3);
    for (Caller* caller : {&before, &one, &two, &sliced, &after}) rig.Observe(*caller);
    rig.Occupy(before);
    for (Caller* caller : {&one, &two, &sliced, &after}) rig.engine.Submit(caller->job);
    rig.gate.Pass();
    rig.gate.Pass(failure);
    rig.gate.Pass(failure);
    rig.gate.Open();
    EXPECT_TRUE(before.Succeeds() && after.Succeeds());
    EXPECT_TRUE(one.Fails(code) && two.Fails(code) && sliced.Fails(code));
    EXPECT_EQ(rig.gate.AwaitBatches(4), (Rows{1, 2, 4, 3}));
    EXPECT_EQ(rig.observed_samples, 4);
    EXPECT_FALSE(rig.engine.failure());
  }
}

TEST(Engine, ALostDeviceFailsEveryJobFromThenOnWithoutRunningIt) {
  Rig rig(1, 1h);
  Caller running(9);
  Caller waiting(1, 5);
  Caller later;
  rig.Occupy(running);
  rig.engine.Submit(waiting.job);
  rig.gate.Pass(std::make_exception_ptr(Error(kDeviceLost, "illegal address")));
  EXPECT_TRUE(running.Fails(kDeviceLost) && waiting.Fails(kDeviceLost));
  rig.engine.Submit(later.job);
  EXPECT_TRUE(later.Fails(kDeviceLost));
  EXPECT_TRUE(rig.engine.failure());
  EXPECT_EQ(rig.gate.AwaitBatches(1), Rows{4});
}

// Each of its three tries waits at a gate.
class GatedChoice final : public Tunable {
 public:
  bool settled() const override { return false; }
  Progress TryNext() override {
    gate.Enter(++tries);
    return tries < 3 ? Progress::kMore : Progress::kKept;
  }

  Gate gate;
  std::atomic<int> tries = 0;
};

TEST(Engine, TunesOnlyOnceAskedToAndWhileNoJobIsOpen) {
  const auto choice = std::make_shared<GatedChoice>();
  Rig rig(2);
  rig.engine.device().tuner().Add(choice);
  Caller before;
  rig.gate.Pass();
  rig.engine.Submit(before.job);
  EXPECT_TRUE(before.Succeeds());
  EXPECT_EQ(choice->tries, 0);

  rig.engine.TuneWhenIdle(1ms);
  choice->gate.AwaitBatches(1);
  Caller during;
  rig.Occupy(during, 2);
  choice->gate.Open();
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(choice->tries, 1);
  rig.gate.Open();
  EXPECT_TRUE(during.Succeeds());
  EXPECT_EQ(choice->gate.AwaitBatches(3), (Rows{1, 2, 3}));
}

TEST(Engine, ADeviceThatIsLostWhileTuningTakesNoMoreJobs) {
  const auto choice = std::make_shared<GatedChoice>();
  Rig rig;
  rig.engine.device().tuner().Add(choice);
  choice->gate.Pass(std::make_exception_ptr(Error(kDeviceLost, "illegal address")));
  rig.engine.TuneWhenIdle(0ms);
  while (!rig.engine.failure()) std::this_thread::yield();
  Caller later;
  rig.engine.Submit(later.job);
  EXPECT_TRUE(later.Fails(kDeviceLost));
}

TEST(Engine, EachJobEndsOnceWhateverRacesWithIt) {
  Rig rig(2);
  rig.gate.Open();
  const auto call = [&](std::mt19937& random) {
    Caller caller(random() % 12, 1 + random() % 3);
    rig.Observe(caller);
    const uint32_t fate = random() % 8;
    if (fate == 0) caller.job.deadline = Clock::now() + std::chrono::microseconds(random() % 300);
    if (fate == 1) rig.gate.Pass(std::make_exception_ptr(Error(kUnavailable, "a failed batch")));
    std::jthread canceller;
    if (fate == 2) canceller = std::jthread([&] { rig.engine.Cancel(caller.job); });
    rig.engine.Submit(caller.job);
    if (fate == 3) rig.engine.Cancel(caller.job);
    rig.engine.stats();
    EXPECT_TRUE(
        caller.Succeeds() || caller.Fails(kUnavailable) ||
        (fate == 0 && (caller.Fails(kDeadlineExceeded) || caller.Fails(kResourceExhausted))) ||
        ((fate == 2 || fate == 3) && caller.Fails(kCancelled)));
  };
  {
    std::vector<std::jthread> threads(6);
    for (size_t seed = 0; seed < threads.size(); ++seed) {
      threads[seed] = std::jthread([&call, seed] {
        std::mt19937 random(seed);
        for (int i = 0; i < 300; ++i) call(random);
      });
    }
  }
  EXPECT_EQ(rig.engine.stats().queued_requests, 0);
  EXPECT_GT(rig.observed_samples, 0);
}

}  // namespace
}  // namespace convserve::testing
