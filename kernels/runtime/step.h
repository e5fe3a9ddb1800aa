#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/ops/resize.h"
#include "kernels/tensor/tensor.h"

namespace convserve {

// Of every allocation by a back end, and of every offset in an arena.
inline constexpr int64_t kAlignment = 256;

constexpr int64_t DivideUp(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t count, int64_t unit) { return DivideUp(count, unit) * unit; }

// One run of a step. All pointers are in the back end's memory, and only inputs may overlap. They
// are aligned to kAlignment, except that a back end that shares host memory may be handed a
// caller's own input and output, aligned only for their dtype.
struct StepArguments {
  // How much of axis 0 is wanted: at least 1, and at most what the step was prepared for. A step on
  // a device may compute the rest too, from whatever lies there.
  int64_t rows = 0;
  absl::InlinedVector<const std::byte*, 2> inputs;  // the operands that may vary
  std::byte* output = nullptr;
  const std::byte* packed = nullptr;
  std::byte* scratch = nullptr;

  template <typename T>
  const T* input_as(size_t index = 0) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <typename T>
  T* output_as() const {
    return reinterpret_cast<T*>(output);
  }
};

// How a step wants its node's constants. The result is cached apart from the plan.
struct Packing {
  int64_t bytes = 0;
  // Tells apart packings of the same constants for the same attributes and input dtype.
  std::string layout;
  // Fills `bytes` of host memory, zeroed beforehand and aligned to kAlignment.
  std::function<void(std::span<const Tensor> constants, std::byte* packed)> pack;
};

// The constants' own bytes, end to end.
Packing Verbatim(std::span<const TensorType> constants);

// The ResizeSources of `op`: the rows', then the columns'.
Packing SourcesOf(const Resize& op, const TensorType& input);

// A choice among ways to compute a step, which timing can improve. Thread-safe.
class Tunable {
 public:
  enum class Progress { kMore, kKept, kImproved };

  virtual ~Tunable() = default;
  // Whether TryNext has ended.
  virtual bool settled() const = 0;
  // Tries one more way, which takes milliseconds. Says how it ended once there is no other.
  virtual Progress TryNext() = 0;
};

// A node made ready for one stream and shape. `run` neither allocates tensors nor waits for the
// device. A step must not outlive its back end, nor run after its stream has gone.
struct Step {
  std::function<void(const StepArguments&)> run;
  int64_t scratch_bytes = 0;
  Packing packing = {};
  // Null, or set once preparing the node again would give a better step. If `run` throws and this
  // is set, that other step may succeed.
  std::shared_ptr<const std::atomic<bool>> outdated = nullptr;
  std::shared_ptr<Tunable> tunable = nullptr;
};

// Makes one step of several, each reading as its first input what the one before wrote. At most one
// has a packing, and at most one can be outdated.
class StepChain {
 public:
  void Add(Step step, int64_t output_bytes);
  // For a step with no scratch or packing, whose output may be its first input.
  void AddInPlace(Step step);
  Step Build() &&;

 private:
  std::vector<Step> steps_;
  std::vector<int64_t> output_bytes_;
};

}  // namespace convserve
