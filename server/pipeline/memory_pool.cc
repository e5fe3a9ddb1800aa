#include "server/pipeline/memory_pool.h"

#include <algorithm>
#include <utility>

namespace convserve {

void MemoryPool::Claim::Request(int64_t bytes, Time give_up, std::function<void(bool)> decided) {
  Lock lock(pool_.mutex_);
  Lane& lane = pool_.lanes_[bytes <= pool_.limits_.small_bytes / 16 ? 1 : 0];
  lane_ = &lane;
  bytes_ = bytes;
  const bool granted = !cancelled_ && lane.waiting.empty() && bytes <= lane.free;
  if (granted) {
    lane.free -= bytes;
    state_ = State::kHolding;
  } else if (!cancelled_ && lane.waiting.size() < pool_.limits_.waiting) {
    state_ = State::kWaiting;
    time_ = give_up;
    decided_ = std::move(decided);
    position_ = lane.waiting.insert(lane.waiting.end(), this);
    return;
  }
  lock.unlock();
  decided(granted);
}

void MemoryPool::Claim::Cancel() {
  Lock lock(pool_.mutex_);
  cancelled_ = true;
  if (state_ != State::kWaiting) return;
  Calls calls;
  Decide(*this, false, calls);
  Grant(*lane_, calls);
  Run(calls, lock);
}

void MemoryPool::Claim::Shrink(int64_t bytes) {
  Lock lock(pool_.mutex_);
  if (state_ == State::kIdle || bytes >= bytes_) return;
  const int64_t freed = std::exchange(bytes_, bytes) - bytes;
  lane_->free += freed;
  if (state_ == State::kEvicted) lane_->evicted -= freed;
  Calls calls;
  Grant(*lane_, calls);
  Run(calls, lock);
}

void MemoryPool::Claim::BeginTransfer(Time now, std::function<void()> evict) {
  const Lock lock(pool_.mutex_);
  if (state_ != State::kHolding) return;
  state_ = State::kTransferring;
  time_ = now;
  evict_ = std::move(evict);
  position_ = lane_->transferring.insert(lane_->transferring.end(), this);
}

bool MemoryPool::Claim::EndTransfer(Time now, bool completed) {
  const Lock lock(pool_.mutex_);
  if (state_ != State::kTransferring) return state_ != State::kEvicted;
  state_ = State::kHolding;
  evict_ = nullptr;
  lane_->transferring.erase(position_);
  if (completed) {
    lane_->slowest = std::max(now - time_, lane_->slowest * 63 / 64);
    lane_->patience = std::min(lane_->patience * 2, pool_.limits_.patience);
  }
  return true;
}

MemoryPool::MemoryPool(PoolLimits limits)
    : limits_(limits),
      lanes_{Lane{.free = limits.bytes, .patience = limits.patience},
             Lane{.free = limits.small_bytes, .patience = limits.patience}} {}

void MemoryPool::Poll(Time now) {
  Lock lock(mutex_);
  Calls calls;
  for (Lane& lane : lanes_) {
    for (auto next = lane.waiting.begin(); next != lane.waiting.end();) {
      Claim& claim = **next++;
      if (claim.time_ <= now) Decide(claim, false, calls);
    }
    Grant(lane, calls);
    Evict(lane, now, calls);
    if (lane.waiting.empty()) lane.patience = limits_.patience;
  }
  Run(calls, lock);
}

MemoryPool::Stats MemoryPool::stats() const {
  const Lock lock(mutex_);
  const auto& [large, small] = lanes_;
  return {limits_.bytes + limits_.small_bytes - large.free - small.free,
          std::ssize(large.waiting) + std::ssize(small.waiting), evictions_};
}

void MemoryPool::Decide(Claim& claim, bool granted, Calls& calls) {
  claim.lane_->waiting.erase(claim.position_);
  if (granted) claim.lane_->free -= claim.bytes_;
  claim.state_ = granted ? Claim::State::kHolding : Claim::State::kIdle;
  calls.emplace_back([decided = std::move(claim.decided_), granted] { decided(granted); });
}

void MemoryPool::Grant(Lane& lane, Calls& calls) {
  while (!lane.waiting.empty() && lane.waiting.front()->bytes_ <= lane.free) {
    Decide(*lane.waiting.front(), true, calls);
  }
}

void MemoryPool::Evict(Lane& lane, Time now, Calls& calls) {
  int64_t lacking = -lane.free - lane.evicted;
  for (const Claim* claim : lane.waiting) lacking += claim->bytes_;
  // gRPC does not tell how far a transfer has come, so a stall is one that is much the slowest.
  const Duration allowed = std::clamp(lane.slowest * 4, lane.patience, limits_.patience * 8);
  const int64_t before = evictions_;
  while (lacking > 0 && !lane.transferring.empty()) {
    Claim& claim = *lane.transferring.front();
    if (now - claim.time_ < allowed) break;
    lane.transferring.pop_front();
    claim.state_ = Claim::State::kEvicted;
    lane.evicted += claim.bytes_;
    lacking -= claim.bytes_;
    calls.push_back(std::exchange(claim.evict_, nullptr));
    ++evictions_;
  }
  // A crowd of stalled callers would otherwise cost the full patience each.
  if (evictions_ > before) lane.patience = std::max(lane.patience / 2, limits_.patience / 16);
}

void MemoryPool::Run(const Calls& calls, Lock& lock) {
  lock.unlock();
  for (const auto& call : calls) call();
}

}  // namespace convserve
