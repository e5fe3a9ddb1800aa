#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "kernels/tensor/clock.h"

namespace convserve {

struct PoolLimits {
  int64_t bytes = 0;
  // More memory, with a FIFO of its own, for claims of up to a sixteenth of it. Small calls stay
  // quick however many large ones wait.
  int64_t small_bytes = 0;
  size_t waiting = 0;  // in each FIFO
  // How long a transfer may hold memory that others wait for, unless transfers are slow of late.
  Duration patience{};
};

// Shares out a number of bytes, first come first served, and takes them back from callers whose
// transfers stall. It allocates nothing and reads no clock. Thread-safe; callbacks run with no lock
// held, on whichever thread made them due.
class MemoryPool {
  struct Lane;

 public:
  // One call's place in the FIFO, and then its share. It is used once.
  class Claim {
   public:
    explicit Claim(MemoryPool& pool) : pool_(pool) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    // It must not be waiting.
    ~Claim() { Shrink(0); }

    // Calls `decided` once, possibly before returning: with true when the bytes are held; with
    // false if the FIFO is full, `give_up` passes or the claim is cancelled.
    void Request(int64_t bytes, Time give_up, std::function<void(bool granted)> decided);

    // Ends the wait, now or when it begins.
    void Cancel();

    // Gives back what is held beyond `bytes`.
    void Shrink(int64_t bytes);

    // Between these two the holder depends on its peer. If that stalls while others wait, `evict`
    // is called; it must see to it that the claim is soon given up.
    void BeginTransfer(Time now, std::function<void()> evict);
    // False if `evict` has been, or is being, called.
    bool EndTransfer(Time now, bool completed);

   private:
    friend class MemoryPool;
    enum class State { kIdle, kWaiting, kHolding, kTransferring, kEvicted };

    MemoryPool& pool_;
    Lane* lane_ = nullptr;
    State state_ = State::kIdle;
    bool cancelled_ = false;
    int64_t bytes_ = 0;
    Time time_;  // when to give up waiting, or when the transfer began
    std::function<void(bool)> decided_;
    std::function<void()> evict_;
    std::list<Claim*>::iterator position_;  // among the lane's waiting or transferring claims
  };

  struct Stats {
    int64_t used_bytes = 0;
    int64_t waiting = 0;
    int64_t evictions = 0;
  };

  explicit MemoryPool(PoolLimits limits);

  // Refuses claims that have waited too long, and evicts stalled ones. Call it often.
  void Poll(Time now);

  // The most that can ever be granted.
  int64_t largest_claim() const { return limits_.bytes; }
  Stats stats() const;

 private:
  struct Lane {
    int64_t free = 0;
    int64_t evicted = 0;  // held by evicted claims, and so about to be free
    std::list<Claim*> waiting;
    std::list<Claim*> transferring;  // oldest first
    Duration patience{};
    Duration slowest{};  // of the recent transfers that completed
  };
  using Lock = std::unique_lock<std::mutex>;
  using Calls = std::vector<std::function<void()>>;

  static void Decide(Claim& claim, bool granted, Calls& calls);
  static void Grant(Lane& lane, Calls& calls);
  void Evict(Lane& lane, Time now, Calls& calls);
  static void Run(const Calls& calls, Lock& lock);

  const PoolLimits limits_;
  mutable std::mutex mutex_;   // Guards what follows, and all claims.
  std::array<Lane, 2> lanes_;  // large, small
  int64_t evictions_ = 0;
};

}  // namespace convserve
