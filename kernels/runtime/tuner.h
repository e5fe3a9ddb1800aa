#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <set>

#include "kernels/runtime/step.h"
#include "kernels/tensor/clock.h"

namespace convserve {

struct TuningStats {
  int64_t waiting = 0;
  int64_t kept = 0;
  int64_t improved = 0;
  Duration spent{};
};

// Works through the choices that timing may improve, oldest first, until a budget of time is spent.
// It keeps none of them alive. Thread-safe.
class Tuner {
 public:
  explicit Tuner(Duration budget) : budget_(budget) {}

  // Ignores one that is settled, or waiting already.
  void Add(const std::shared_ptr<Tunable>& choice);

  // Whether Advance has work that no other thread is doing.
  bool ready() const;
  // Tries one way for one choice. Throws Error if the device is lost.
  void Advance();

  TuningStats stats() const;

 private:
  using Weak = std::weak_ptr<Tunable>;

  const Duration budget_;
  mutable std::mutex mutex_;
  std::deque<Weak> queue_;
  std::set<Weak, std::owner_less<>> queued_;
  bool busy_ = false;
  TuningStats stats_;
};

}  // namespace convserve
