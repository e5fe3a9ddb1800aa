#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "kernels/runtime/host.h"

namespace convserve::testing {

// Holds each batch until the test lets it through or fails it. Thread-safe.
class Gate {
 public:
  // The rows of each batch so far, once `count` have reached the gate.
  std::vector<int64_t> AwaitBatches(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return batches_.size() >= count; });
    return batches_;
  }

  // Lets one batch run, or throw `failure`.
  void Pass(std::exception_ptr failure = nullptr) {
    const std::lock_guard lock(mutex_);
    verdicts_.push_back(std::move(failure));
    changed_.notify_all();
  }

  // Holds no batch from now on.
  void Open() {
    const std::lock_guard lock(mutex_);
    open_ = true;
    changed_.notify_all();
  }

  void Enter(int64_t rows) {
    std::unique_lock lock(mutex_);
    batches_.push_back(rows);
    changed_.notify_all();
    changed_.wait(lock, [&] { return open_ || !verdicts_.empty(); });
    if (verdicts_.empty()) return;
    const std::exception_ptr failure = std::move(verdicts_.front());
    verdicts_.pop_front();
    if (failure) std::rethrow_exception(failure);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int64_t> batches_;
  std::deque<std::exception_ptr> verdicts_;
  bool open_ = false;
};

// Every op waits at the gate, and then copies its input.
class GatedBackend final : public HostBackend {
 public:
  explicit GatedBackend(Gate& gate) : HostBackend({.name = "gated"}), gate_(gate) {}

  Step Prepare(const Op& /*op*/, Operands /*operands*/, const TensorType& output) override {
    const int64_t row_bytes = output.row_elements() * SizeOf(output.dtype);
    return {[this, row_bytes](const StepArguments& arguments) {
      gate_.Enter(arguments.rows);
      std::copy_n(arguments.inputs[0], arguments.rows * row_bytes, arguments.output);
    }};
  }

 private:
  Gate& gate_;
};

}  // namespace convserve::testing
