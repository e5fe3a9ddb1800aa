#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace convserve {

// The ways in which a device gives the right answer more slowly than it might.
enum class Fallback {
  kReplay,       // A graph is launched step by step.
  kEngine,       // One of a library's engines was given up.
  kRelu,         // An engine loses NaN, so relu is a launch of its own.
  kConvolution,  // The library has no engine, so our general kernel runs.
  kMatMul,       // Likewise.
};
inline constexpr std::array<std::string_view, 5> kFallbackNames = {"replay", "engine", "relu",
                                                                   "convolution", "matmul"};

// Counts them, and tells a listener. Thread-safe once Listen has been called.
class Fallbacks {
 public:
  using Listener = std::function<void(Fallback kind, const std::string& message)>;

  void Listen(Listener listener) { listener_ = std::move(listener); }

  void Report(Fallback kind, const std::string& message) {
    ++counts_[static_cast<size_t>(kind)];
    if (listener_) listener_(kind, message);
  }

  int64_t count(Fallback kind) const { return counts_[static_cast<size_t>(kind)]; }

 private:
  std::array<std::atomic<int64_t>, kFallbackNames.size()> counts_{};
  Listener listener_;
};

}  // namespace convserve
