#include "server/scheduler/batcher.h"

#include <gtest/gtest.h>

#include <ostream>
#include <random>

namespace convserve {

void PrintTo(const Batcher::Slice& slice, std::ostream* out) {
  *out << "request " << slice.id << ": " << slice.rows << " rows from " << slice.first_row;
}

namespace {

using namespace std::chrono_literals;
using Slices = std::vector<Batcher::Slice>;

constexpr Time kNow{1000ms};
constexpr Digest kA{1};
constexpr Digest kB{2};
constexpr BatchLimits kAtOnce{.samples = 4, .bytes = 100};
constexpr BatchLimits kPatient{.samples = 4, .bytes = 100, .delay = 10ms};

// Takes a batch, and reports that it ran for a millisecond.
Batcher::Batch RunNext(Batcher& batcher, Time now = kNow) {
  Batcher::Batch batch = batcher.Take(now);
  if (!batch.slices.empty()) batcher.Finish(batch, 1ms, 1ms, now);
  return batch;
}

TEST(Batcher, RunsALoneRequestAtOnce) {
  Batcher batcher(kAtOnce);
  batcher.Add({1, kA, 1, 1}, kNow);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{1, 0, 1}}));
  const Batcher::Batch none = RunNext(batcher);
  EXPECT_EQ(none.slices, Slices{});
  EXPECT_EQ(none.retry_at, Time::max());
}

TEST(Batcher, MixedKeysDoNotBreakEachOthersBatchesAndTheOldestGoesFirst) {
  Batcher batcher(kAtOnce);
  for (Batcher::Id id = 1; id <= 4; ++id) batcher.Add({id, id % 2 == 1 ? kB : kA, 1, 1}, kNow);
  EXPECT_EQ(batcher.requests(), 4);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{1, 0, 1}, {3, 0, 1}}));
  batcher.Add({5, kB, 1, 1}, kNow);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{2, 0, 1}, {4, 0, 1}}));
  EXPECT_EQ(batcher.requests(), 1);
}

TEST(Batcher, CapsSamplesWithoutSplittingARequestThatFitsAlone) {
  Batcher batcher(kAtOnce);
  batcher.Add({1, kA, 2, 1}, kNow);
  batcher.Add({2, kA, 1, 1}, kNow);
  batcher.Add({3, kA, 2, 1}, kNow);
  batcher.Add({4, kA, 1, 1}, kNow);
  const Batcher::Batch first = RunNext(batcher);
  EXPECT_EQ(first.slices, (Slices{{1, 0, 2}, {2, 0, 1}}));
  EXPECT_EQ(first.samples, 3);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{3, 0, 2}, {4, 0, 1}}));
}

TEST(Batcher, CapsBytes) {
  Batcher batcher(kAtOnce);
  for (Batcher::Id id = 1; id <= 3; ++id) batcher.Add({id, kA, 1, 50}, kNow);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{1, 0, 1}, {2, 0, 1}}));
}

TEST(Batcher, AnElementwiseRequestIsOneSampleOfAnyLength) {
  Batcher batcher(kAtOnce);
  for (uint8_t id = 1; id <= 5; ++id) batcher.Add({id, kA, 10 + id, 1, false}, kNow);
  const Batcher::Batch batch = RunNext(batcher);
  EXPECT_EQ(batch.slices, (Slices{{1, 0, 11}, {2, 0, 12}, {3, 0, 13}, {4, 0, 14}}));
  EXPECT_EQ(batch.samples, 4);
}

TEST(Batcher, ARequestThatMixesItsSamplesRunsAloneWholeAndWithoutDelay) {
  Batcher batcher(kPatient);
  batcher.Add({.id = 1, .key = kA, .rows = 1, .row_bytes = 1, .alone = true}, kNow);
  batcher.Add({.id = 2, .key = kA, .rows = 1, .row_bytes = 1, .alone = true}, kNow);
  batcher.Add({.id = 3, .key = kB, .rows = 1, .row_bytes = 500, .alone = true}, kNow);
  for (const Batcher::Id id : {1, 3, 2}) EXPECT_EQ(RunNext(batcher).slices, (Slices{{id, 0, 1}}));
}

TEST(Batcher, ALargeRequestRunsInSlicesWithTurnsForOthersBetween) {
  Batcher batcher(kAtOnce);
  batcher.Add({1, kA, 9, 1}, kNow);
  batcher.Add({2, kB, 1, 1}, kNow);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{1, 0, 4}}));
  batcher.Add({3, kA, 1, 1}, kNow);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{2, 0, 1}}));
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{1, 4, 4}}));
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{3, 0, 1}, {1, 8, 1}}));
}

TEST(Batcher, SlicesByBytesDownToOneRow) {
  Batcher batcher(kAtOnce);
  batcher.Add({1, kA, 30, 4, false}, kNow);
  batcher.Add({2, kB, 2, 500}, kNow);
  for (const Batcher::Slice slice : Slices{{1, 0, 25}, {2, 0, 1}, {1, 25, 5}, {2, 1, 1}}) {
    EXPECT_EQ(RunNext(batcher).slices, Slices{slice});
  }
}

TEST(Batcher, TheDelayCountsFromTheOldestRequest) {
  Batcher batcher(kPatient);
  batcher.Add({1, kA, 1, 1}, kNow);
  batcher.Add({2, kA, 1, 1}, kNow + 5ms);
  const Batcher::Batch early = RunNext(batcher, kNow + 9ms);
  EXPECT_EQ(early.slices, Slices{});
  EXPECT_EQ(early.retry_at, kNow + 10ms);
  EXPECT_EQ(RunNext(batcher, kNow + 10ms).slices, (Slices{{1, 0, 1}, {2, 0, 1}}));
}

TEST(Batcher, AFullBatchWaitsNeitherForTheDelayNorForAnOlderQueue) {
  for (const auto& [rows, row_bytes] : {std::pair{4, 1}, {2, 50}}) {
    Batcher batcher(kPatient);
    batcher.Add({1, kA, 1, 1}, kNow);
    batcher.Add({2, kB, rows, row_bytes}, kNow);
    EXPECT_EQ(RunNext(batcher).slices, (Slices{{2, 0, rows}}));
  }
}

TEST(Batcher, WhatAShortBatchLeavesOfAFullOneDoesNotWaitForTheDelay) {
  Batcher batcher(kPatient);
  const auto add = [&](Batcher::Id id) {
    batcher.Add({.id = id, .key = kA, .rows = 1, .row_bytes = 1, .caller = {.connection = id}},
                kNow);
  };
  add(1);
  batcher.Finish(batcher.Take(kNow + 10ms), 1s, 1s, kNow);
  for (Batcher::Id id = 2; id <= 5; ++id) add(id);
  for (Batcher::Id id = 2; id <= 5; ++id)
    EXPECT_EQ(batcher.Take(kNow).slices, (Slices{{id, 0, 1}}));
}

TEST(Batcher, TheLastSliceDoesNotWaitForTheDelay) {
  Batcher batcher(kPatient);
  batcher.Add({1, kA, 5, 1}, kNow);
  RunNext(batcher);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{1, 4, 1}}));
}

TEST(Batcher, TheDelayLeavesHalfOfADeadlineForRunning) {
  Batcher batcher(kPatient);
  batcher.Add({1, kA, 1, 1}, kNow);
  batcher.Add({.id = 2, .key = kA, .rows = 1, .row_bytes = 1, .deadline = kNow + 6ms}, kNow);
  EXPECT_EQ(RunNext(batcher).retry_at, kNow + 3ms);
}

TEST(Batcher, HandsBackWhatIsLeftOfAnExpiredRequestAndRunsTheNext) {
  Batcher batcher(kAtOnce);
  batcher.Add({.id = 1, .key = kA, .rows = 9, .row_bytes = 1, .deadline = kNow + 1ms}, kNow);
  RunNext(batcher);
  batcher.Add({2, kA, 1, 1}, kNow);
  const Batcher::Batch batch = RunNext(batcher, kNow + 1ms);
  EXPECT_EQ(batch.expired, (Slices{{1, 4, 5}}));
  EXPECT_EQ(batch.slices, (Slices{{2, 0, 1}}));
  EXPECT_EQ(batcher.requests(), 0);
}

TEST(Batcher, ARemovedRequestGivesItsRowsOnceAndNeverRuns) {
  Batcher batcher(kAtOnce);
  batcher.Add({1, kA, 3, 1}, kNow);
  batcher.Add({2, kA, 1, 1}, kNow);
  EXPECT_EQ(batcher.Remove(1), 3);
  EXPECT_EQ(batcher.Remove(1), 0);
  EXPECT_EQ(RunNext(batcher).slices, (Slices{{2, 0, 1}}));
  EXPECT_EQ(batcher.Remove(2), 0);
}

TEST(Batcher, EveryRowLeavesOnceAndInOrderWithinTheCaps) {
  constexpr int kRequests = 2000;
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  Batcher batcher(kPatient);
  std::vector<Batcher::Request> added;
  std::vector<int64_t> gone(kRequests);
  for (Time now = kNow; added.size() < kRequests || batcher.requests() > 0; now += 1ms) {
    if (added.size() < kRequests && below(2) == 0) {
      const auto key = static_cast<uint8_t>(below(4));
      added.push_back({added.size(), Digest{key}, 1 + below(9), 1 + key * 9, key % 2 == 0, false,
                       now + below(40) * 1ms});
      batcher.Add(added.back(), now);
      const Batcher::Request& unlucky = added[added.size() - 1 - below(5) % added.size()];
      if (below(8) == 0) gone[unlucky.id] += batcher.Remove(unlucky.id);
    }
    const Batcher::Batch batch = RunNext(batcher, now);
    int64_t bytes = 0;
    for (const Batcher::Slice& slice : batch.slices) {
      ASSERT_EQ(added[slice.id].key, added[batch.slices[0].id].key);
      ASSERT_GT(added[slice.id].deadline, now);
      ASSERT_EQ(slice.first_row, gone[slice.id]);
      gone[slice.id] += slice.rows;
      bytes += slice.rows * added[slice.id].row_bytes;
    }
    ASSERT_LE(bytes, kPatient.bytes);
    ASSERT_LE(batch.samples, kPatient.samples);
    for (const Batcher::Slice& slice : batch.expired) gone[slice.id] += slice.rows;
  }
  for (const Batcher::Request& request : added) ASSERT_EQ(gone[request.id], request.rows);
}

}  // namespace
}  // namespace convserve
