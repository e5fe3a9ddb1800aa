#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "kernels/cuda/cudnn.h"
#include "kernels/cuda/options.h"
#include "kernels/cuda/stream.h"
#include "kernels/runtime/fallbacks.h"
#include "kernels/runtime/lru_cache.h"

namespace convserve::cuda {

// Chooses cuDNN's engine for each convolution, once for all workers and all equal layers.
//
// The choice starts as the heuristics' first. It changes if that engine fails when it is run, or if
// tuning finds a faster one that agrees with it. Steps made before are then outdated. Thread-safe.
class Engines {
 public:
  // On the calling thread's GPU, which is number `index`.
  Engines(int index, const Options& options, Fallbacks& fallbacks);

  // A step that runs through `cudnn`. Nothing if no engine will do, as when it loses a NaN that it
  // must keep.
  std::optional<Step> StepFor(const CudnnConvolution& convolution, const Cudnn& cudnn);

 private:
  class Layer;

  const int index_;
  const bool replay_;
  Fallbacks& fallbacks_;
  std::mutex mutex_;  // Guards what follows, and the layers.
  RawStream stream_;  // for trials
  Cudnn cudnn_;
  LruCache<std::shared_ptr<Layer>> layers_;
};

}  // namespace convserve::cuda
