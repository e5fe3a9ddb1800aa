#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <optional>
#include <string>

#include "kernels/ops/geometry.h"
#include "kernels/runtime/step.h"

namespace convserve::cuda {

// Channels-last tensors of one dtype. The packing holds the weight, and the bias at `bias_offset`.
struct CudnnConvolution {
  TensorType input;
  TensorType weight;
  TensorType output;
  Geometry geometry;
  std::optional<int64_t> bias_offset;
  bool residual = false;      // The step's second input is added. Only with a bias.
  bool relu = false;          // only with a bias
  bool tensor_cores = false;  // On float32 they cut each factor to TF32.
};

// A cuDNN handle that works on `stream`.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream);

  static std::string Version();

  // A step on the first engine that cuDNN's heuristics offer which is precompiled, deterministic
  // and sums plainly in float32, if there is one. It always computes the whole batch.
  std::optional<Step> Plan(const CudnnConvolution& convolution) const;

 private:
  std::unique_ptr<cudnnContext, cudnnStatus_t (*)(cudnnHandle_t)> handle_{nullptr, cudnnDestroy};
};

}  // namespace convserve::cuda
