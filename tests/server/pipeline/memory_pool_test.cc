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
using enum MemoryPool::Verdict;

constexpr Time kNow{1000ms};
// Claims of up to 10 bytes are small.
constexpr PoolLimits kLimits{.bytes = 100, .small_bytes = 160, .waiting = 3};

struct User {
  User(MemoryPool& pool, int64_t bytes, Time give_up = Time::max(), Caller caller = {})
      : claim(pool) {
    const auto decided = [this](MemoryPool::Verdict given) {
      EXPECT_EQ(verdict, std::nullopt);
      verdict = given;
    };
    if (claim.Request(caller, bytes, give_up, decided)) decided(kGranted);
  }
  ~User() { claim.Cancel(); }

  std::optional<MemoryPool::Verdict> verdict;
  MemoryPool::Claim claim;
};

TEST(MemoryPool, GrantsInOrderOfArrivalAsBytesComeBack) {
  MemoryPool pool(kLimits);
  std::optional<User> first(std::in_place, pool, 70);
  const User second(pool, 50);
  const User would_fit(pool, 20);
  EXPECT_EQ(first->verdict, kGranted);
  EXPECT_EQ(would_fit.verdict, std::nullopt);
  EXPECT_EQ(pool.stats().waiting, 2);

  first->claim.Resize(50);
  EXPECT_EQ(second.verdict, kGranted);
  EXPECT_EQ(would_fit.verdict, std::nullopt);
  first.reset();
  EXPECT_EQ(would_fit.verdict, kGranted);
  EXPECT_EQ(pool.stats().used_bytes, 70);
}

TEST(MemoryPool, AFullLineRefusesAtOnceButSmallClaimsPass) {
  MemoryPool pool(kLimits);
  std::deque<User> users;
  for (int i = 0; i < 4; ++i) users.emplace_back(pool, 100);
  EXPECT_EQ(users.back().verdict, std::nullopt);
  EXPECT_EQ(User(pool, 11).verdict, kLineFull);
  EXPECT_EQ(User(pool, 10).verdict, kGranted);
  EXPECT_EQ(pool.stats().used_bytes, 100);
}

TEST(MemoryPool, AClaimThatGivesUpOrIsCancelledLetsTheNextThrough) {
  for (const bool cancel : {false, true}) {
    MemoryPool pool(kLimits);
    const User holder(pool, 70);
    User large(pool, 50, kNow + 5ms);
    const User next(pool, 20);
    pool.Poll(kNow + 4ms);
    EXPECT_EQ(large.verdict, std::nullopt);
    cancel ? large.claim.Cancel() : pool.Poll(kNow + 5ms);
    EXPECT_EQ(large.verdict, cancel ? kCancelled : kTooLate);
    EXPECT_EQ(next.verdict, kGranted);
    EXPECT_EQ(pool.stats().used_bytes, 90);
  }
}

TEST(MemoryPool, CancellingRefusesALaterRequestAndLeavesWhatIsHeld) {
  MemoryPool pool(kLimits);
  MemoryPool::Claim early(pool);
  early.Cancel();
  std::optional<MemoryPool::Verdict> verdict;
  EXPECT_FALSE(early.Request({}, 20, Time::max(), [&](auto given) { verdict = given; }));
  EXPECT_EQ(verdict, kCancelled);

  User holder(pool, 70);
  holder.claim.Cancel();
  EXPECT_EQ(pool.stats().used_bytes, 70);
}

TEST(MemoryPool, ANewCallerGoesBeforeTheRestOfABulkJobAndPushesOutItsNewest) {
  MemoryPool pool(kLimits);
  std::deque<User> bulk;
  for (int i = 0; i < 5; ++i) bulk.emplace_back(pool, 100);
  bulk.pop_front();
  bulk.emplace_back(pool, 100);
  EXPECT_TRUE(bulk[0].claim.Wanted());
  const User other(pool, 100, Time::max(), {.connection = 1});
  EXPECT_EQ(bulk[4].verdict, kLineFull);
  bulk.pop_front();
  EXPECT_EQ(other.verdict, kGranted);
  EXPECT_EQ(bulk[0].verdict, std::nullopt);
}

TEST(MemoryPool, SmallClaimsSpillIntoFreeMemoryAndAClaimThatGrowsOverdraws) {
  MemoryPool pool(kLimits);
  std::deque<User> users;
  for (int i = 0; i < 26; ++i) EXPECT_EQ(users.emplace_back(pool, 10).verdict, kGranted);
  EXPECT_FALSE(users[0].claim.Wanted());
  users[0].claim.Resize(30);
  const User last(pool, 10);
  for (const int i : {1, 2, 3}) {
    EXPECT_EQ(last.verdict, std::nullopt);
    users[i].claim.Resize(0);
  }
  EXPECT_EQ(last.verdict, kGranted);
}

TEST(MemoryPool, ThreadsNeverHoldMoreThanThereIsAndGiveItAllBack) {
  MemoryPool pool({.bytes = 100, .waiting = 10});
  std::atomic<int64_t> held = 0;
  const auto call = [&](int64_t bytes, bool cancel) {
    MemoryPool::Claim claim(pool);
    const auto granted = std::make_shared<std::promise<bool>>();
    const auto decided = [granted](auto verdict) { granted->set_value(verdict == kGranted); };
    const Caller caller{.connection = static_cast<uint64_t>(bytes % 3)};
    if (claim.Request(caller, bytes, Time::max(), decided)) decided(kGranted);
    if (cancel) claim.Cancel();
    if (!granted->get_future().get()) return;
    EXPECT_LE(held += bytes, 100);
    pool.Poll(kNow);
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
