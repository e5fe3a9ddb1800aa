#include "server/pipeline/memory_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <future>
#include <optional>
#include <thread>

namespace convserve {
namespace {

using namespace std::chrono_literals;

constexpr Time kNow{1000ms};
// Claims of up to 10 bytes are small.
constexpr PoolLimits kLimits{.bytes = 100, .small_bytes = 160, .waiting = 3, .patience = 160ms};

struct Caller {
  Caller(MemoryPool& pool, int64_t bytes, Time give_up = Time::max()) : claim(pool) {
    claim.Request(bytes, give_up, [this](bool yes) {
      EXPECT_EQ(granted, std::nullopt);
      granted = yes;
    });
  }
  ~Caller() { claim.Cancel(); }

  void BeginTransfer(Time now) {
    claim.BeginTransfer(now, [this] { ++evictions; });
  }

  std::optional<bool> granted;
  int evictions = 0;
  MemoryPool::Claim claim;
};

TEST(MemoryPool, GrantsInOrderOfArrivalAsBytesComeBack) {
  MemoryPool pool(kLimits);
  std::optional<Caller> first(std::in_place, pool, 70);
  const Caller second(pool, 50);
  const Caller would_fit(pool, 20);
  EXPECT_EQ(first->granted, true);
  EXPECT_EQ(would_fit.granted, std::nullopt);
  EXPECT_EQ(pool.stats().waiting, 2);

  first->claim.Shrink(50);
  EXPECT_EQ(second.granted, true);
  EXPECT_EQ(would_fit.granted, std::nullopt);
  first.reset();
  EXPECT_EQ(would_fit.granted, true);
  EXPECT_EQ(pool.stats().used_bytes, 70);
}

TEST(MemoryPool, AFullFifoRefusesAtOnceButSmallClaimsPass) {
  MemoryPool pool(kLimits);
  std::deque<Caller> callers;
  for (int i = 0; i < 4; ++i) callers.emplace_back(pool, 100);
  EXPECT_EQ(callers.back().granted, std::nullopt);
  EXPECT_EQ(Caller(pool, 11).granted, false);
  EXPECT_EQ(Caller(pool, 10).granted, true);
  EXPECT_EQ(pool.stats().used_bytes, 100);
}

TEST(MemoryPool, AClaimThatGivesUpOrIsCancelledLetsTheNextThrough) {
  for (const bool cancel : {false, true}) {
    MemoryPool pool(kLimits);
    const Caller holder(pool, 70);
    Caller large(pool, 50, kNow + 5ms);
    const Caller next(pool, 20);
    pool.Poll(kNow + 4ms);
    EXPECT_EQ(large.granted, std::nullopt);
    cancel ? large.claim.Cancel() : pool.Poll(kNow + 5ms);
    EXPECT_EQ(large.granted, false);
    EXPECT_EQ(next.granted, true);
    EXPECT_EQ(pool.stats().used_bytes, 90);
  }
}

TEST(MemoryPool, CancellingRefusesALaterRequestAndLeavesWhatIsHeld) {
  MemoryPool pool(kLimits);
  MemoryPool::Claim early(pool);
  early.Cancel();
  std::optional<bool> granted;
  early.Request(20, Time::max(), [&](bool yes) { granted = yes; });
  EXPECT_EQ(granted, false);

  Caller holder(pool, 70);
  holder.claim.Cancel();
  EXPECT_EQ(pool.stats().used_bytes, 70);
}

TEST(MemoryPool, ASlowTransferIsLeftAloneWhileNobodyWaits) {
  MemoryPool pool(kLimits);
  Caller slow(pool, 100);
  slow.BeginTransfer(kNow);
  pool.Poll(kNow + 100'000ms);
  EXPECT_TRUE(slow.claim.EndTransfer(kNow + 100'000ms, true));
  EXPECT_EQ(slow.evictions, 0);
}

TEST(MemoryPool, EvictsTheOldestStalledTransferAndNoMoreThanIsNeeded) {
  MemoryPool pool(kLimits);
  const Caller computing(pool, 20);
  Caller oldest(pool, 40);
  Caller newer(pool, 40);
  oldest.BeginTransfer(kNow);
  newer.BeginTransfer(kNow + 1ms);
  const Caller waiting(pool, 40);
  pool.Poll(kNow + 159ms);
  EXPECT_EQ(oldest.evictions, 0);
  pool.Poll(kNow + 170ms);
  pool.Poll(kNow + 171ms);
  EXPECT_EQ(oldest.evictions, 1);
  EXPECT_EQ(pool.stats().evictions, 1);
  EXPECT_FALSE(oldest.claim.EndTransfer(kNow + 172ms, true));
  EXPECT_TRUE(newer.claim.EndTransfer(kNow + 172ms, true));

  EXPECT_EQ(waiting.granted, std::nullopt) << "the evicted caller still has its memory";
  oldest.claim.Shrink(0);
  EXPECT_EQ(waiting.granted, true);
}

TEST(MemoryPool, SlowTransfersThatCompleteBuyPatienceUpToEightTimes) {
  for (const auto& [took, allowed] : {std::pair{100ms, 400ms}, {5000ms, 1280ms}}) {
    MemoryPool pool(kLimits);
    Caller done(pool, 20);
    done.BeginTransfer(kNow - took);
    done.claim.EndTransfer(kNow, true);
    Caller slow(pool, 80);
    slow.BeginTransfer(kNow);
    const Caller waiting(pool, 80);
    pool.Poll(kNow + allowed - 1ms);
    EXPECT_EQ(slow.evictions, 0);
    pool.Poll(kNow + allowed);
    EXPECT_EQ(slow.evictions, 1);
  }
}

TEST(MemoryPool, EachOfACrowdOfStalledCallersGetsLessTime) {
  MemoryPool pool({.bytes = 100, .waiting = 10, .patience = 160ms});
  std::deque<Caller> crowd;
  for (int i = 0; i < 7; ++i) crowd.emplace_back(pool, 100);
  Time now = kNow;
  for (const auto allowed : {160ms, 80ms, 40ms, 20ms, 10ms, 10ms}) {
    crowd.front().BeginTransfer(now);
    pool.Poll(now + allowed - 1ms);
    EXPECT_EQ(crowd.front().evictions, 0);
    pool.Poll(now += allowed);
    ASSERT_EQ(crowd.front().evictions, 1);
    crowd.pop_front();
  }
}

TEST(MemoryPool, ThreadsNeverHoldMoreThanThereIsAndGiveItAllBack) {
  MemoryPool pool({.bytes = 100, .waiting = 10});
  std::atomic<int64_t> held = 0;
  const auto call = [&](int64_t bytes, bool cancel) {
    MemoryPool::Claim claim(pool);
    const auto granted = std::make_shared<std::promise<bool>>();
    claim.Request(bytes, Time::max(), [granted](bool yes) { granted->set_value(yes); });
    if (cancel) claim.Cancel();
    if (!granted->get_future().get()) return;
    EXPECT_LE(held += bytes, 100);
    claim.BeginTransfer(kNow, [] {});
    pool.Poll(kNow);
    claim.EndTransfer(kNow, true);
    held -= bytes;
  };
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 500; ++i) call(30 + i % 71, i % 5 == 0);
      });
    }
  }
  EXPECT_EQ(pool.stats().used_bytes, 0);
  EXPECT_EQ(pool.stats().waiting, 0);
}

}  // namespace
}  // namespace convserve
