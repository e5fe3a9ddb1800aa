#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "kernels/tensor/clock.h"
#include "server/scheduler/line.h"

namespace convserve {

struct PoolLimits {
  int64_t bytes = 0;
  // More memory, with a line of its own, for claims of up to a sixteenth of it. Small calls stay
  // quick however many large ones wait.
  int64_t small_bytes = 0;
  size_t waiting = 0;  // in each line
};

// Shares out a number of bytes, in fair turns among callers. It allocates nothing and reads no
// clock. Thread-safe; callbacks run with no lock held, on whichever thread made them due.
class MemoryPool {
  struct Lane;

 public:
  enum class Verdict { kGranted, kLineFull, kTooLate, kCancelled };

  // One call's place in line, and then its share. It is used once.
  class Claim {
   public:
    explicit Claim(MemoryPool& pool) : pool_(pool) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    // It must not be waiting.
    ~Claim() { Resize(0); }

    // True if the bytes are held at once. Otherwise `decided` is called once, possibly before this
    // returns. A full line refuses the newest claim of the caller that has the most in it.
    bool Request(const Caller& caller, int64_t bytes, Time give_up,
                 std::function<void(Verdict)> decided);

    // Ends the wait, now or when it begins.
    void Cancel();

    // Changes what is held, if anything is. Growing does not wait, and may overdraw the pool.
    void Resize(int64_t bytes);

    // Whether others wait for what this holds.
    bool Wanted() const;

   private:
    friend class MemoryPool;
    enum class State { kIdle, kWaiting, kHolding };

    MemoryPool& pool_;
    Lane* lane_ = nullptr;
    State state_ = State::kIdle;
    bool cancelled_ = false;
    int64_t bytes_ = 0;
    Time give_up_;
    std::function<void(Verdict)> decided_;
    Line<Claim*>::Position position_;
  };

  struct Stats {
    int64_t used_bytes = 0;
    int64_t free_bytes = 0;
    int64_t waiting = 0;
  };

  explicit MemoryPool(PoolLimits limits);

  // Refuses the claims that have waited too long. Call it often.
  void Poll(Time now);

  // Does without this many bytes, in place of those that it did without before.
  void Lend(int64_t bytes);

  // The most that can ever be granted, if none is lent.
  int64_t largest_claim() const { return limits_.bytes; }
  Stats stats() const;

 private:
  struct Lane {
    int64_t free = 0;
    Line<Claim*> waiting;

    bool HasRoomFor(int64_t bytes) const { return waiting.count() == 0 && bytes <= free; }
  };
  using Lock = std::unique_lock<std::mutex>;
  using Calls = std::vector<std::function<void()>>;

  static void Decide(Claim& claim, Verdict verdict, Calls& calls);
  // Grants what now fits, releases the lock, and makes the calls.
  void Settle(Calls calls, Lock& lock);

  const PoolLimits limits_;
  mutable std::mutex mutex_;   // Guards what follows, and all claims.
  std::array<Lane, 2> lanes_;  // large, small
  int64_t lent_ = 0;
};

}  // namespace convserve
