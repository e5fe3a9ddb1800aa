#include "server/pipeline/memory_pool.h"

#include <utility>

namespace convserve {

bool MemoryPool::Claim::Request(const Caller& caller, int64_t bytes, Time give_up,
                                std::function<void(Verdict)> decided) {
  Lock lock(pool_.mutex_);
  auto& [large, small] = pool_.lanes_;
  const bool is_small = bytes <= pool_.limits_.small_bytes / 16;
  lane_ = is_small && (small.HasRoomFor(bytes) || !large.HasRoomFor(bytes)) ? &small : &large;
  bytes_ = bytes;
  if (!cancelled_ && lane_->HasRoomFor(bytes)) {
    lane_->free -= bytes;
    state_ = State::kHolding;
    return true;
  }
  state_ = State::kWaiting;
  give_up_ = give_up;
  decided_ = std::move(decided);
  position_ = lane_->waiting.Push(caller, bytes, this);
  Calls calls;
  if (cancelled_) {
    Decide(*this, Verdict::kCancelled, calls);
  } else if (std::cmp_greater(lane_->waiting.count(), pool_.limits_.waiting)) {
    Decide(*lane_->waiting.NewestOfTheHeaviest()->item, Verdict::kLineFull, calls);
  }
  pool_.Settle(std::move(calls), lock);
  return false;
}

void MemoryPool::Claim::Cancel() {
  Lock lock(pool_.mutex_);
  cancelled_ = true;
  if (state_ != State::kWaiting) return;
  Calls calls;
  Decide(*this, Verdict::kCancelled, calls);
  pool_.Settle(std::move(calls), lock);
}

void MemoryPool::Claim::Resize(int64_t bytes) {
  if (lane_ == nullptr || bytes == bytes_) return;  // Only the claim's user writes these.
  Lock lock(pool_.mutex_);
  if (state_ != State::kHolding) return;
  lane_->free += std::exchange(bytes_, bytes) - bytes;
  pool_.Settle({}, lock);
}

bool MemoryPool::Claim::Wanted() const {
  const Lock lock(pool_.mutex_);
  return state_ == State::kHolding && bytes_ > 0 && lane_->waiting.count() > 0;
}

MemoryPool::MemoryPool(PoolLimits limits)
    : limits_(limits), lanes_{Lane{.free = limits.bytes}, Lane{.free = limits.small_bytes}} {}

void MemoryPool::Poll(Time now) {
  Lock lock(mutex_);
  std::vector<Claim*> late;
  for (const Lane& lane : lanes_) {
    lane.waiting.ForEach([&](Claim* claim) {
      if (claim->give_up_ <= now) late.push_back(claim);
    });
  }
  Calls calls;
  for (Claim* claim : late) Decide(*claim, Verdict::kTooLate, calls);
  Settle(std::move(calls), lock);
}

void MemoryPool::Lend(int64_t bytes) {
  Lock lock(mutex_);
  lanes_[0].free += std::exchange(lent_, bytes) - bytes;
  Settle({}, lock);
}

MemoryPool::Stats MemoryPool::stats() const {
  const Lock lock(mutex_);
  const auto& [large, small] = lanes_;
  const int64_t free = large.free + small.free;
  return {limits_.bytes + limits_.small_bytes - lent_ - free, free,
          large.waiting.count() + small.waiting.count()};
}

void MemoryPool::Decide(Claim& claim, Verdict verdict, Calls& calls) {
  const bool granted = verdict == Verdict::kGranted;
  Lane& lane = *claim.lane_;
  if (granted) {
    lane.waiting.Charge(claim.position_, claim.bytes_);
    lane.free -= claim.bytes_;
  }
  lane.waiting.Erase(claim.position_);
  claim.state_ = granted ? Claim::State::kHolding : Claim::State::kIdle;
  calls.emplace_back([decided = std::move(claim.decided_), verdict] { decided(verdict); });
}

void MemoryPool::Settle(Calls calls, Lock& lock) {
  for (Lane& lane : lanes_) {
    while (lane.waiting.count() > 0 && lane.waiting.Next()->amount <= lane.free) {
      Decide(*lane.waiting.Next()->item, Verdict::kGranted, calls);
    }
  }
  lock.unlock();
  for (const auto& call : calls) call();
}

}  // namespace convserve
