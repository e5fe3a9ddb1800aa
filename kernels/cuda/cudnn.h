#pragma once

#include <cudnn_graph.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "kernels/cuda/descriptor.h"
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
  bool keeps_nan = true;      // whether the relu must

  int64_t packed_bytes() const;
  void AddTo(Hasher& hasher) const;
};

// For a log: "float16 [1, 64, 56, 56] by [64, 64, 3, 3]".
std::string ToString(const CudnnConvolution& convolution);

// One engine, ready to compute one convolution. It is not thread-safe.
struct CudnnPlan {
  Descriptor descriptor;
  int rank;  // its place among the engines that the heuristics offer
  int64_t workspace_bytes;
  bool promises_nan;  // by its notes
};

// A cuDNN handle that works on `stream`.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream);

  static std::string Version();

  cudnnHandle_t get() const { return handle_.get(); }

  // Always computes the whole batch.
  void Execute(const CudnnPlan& plan, const CudnnConvolution& convolution,
               const StepArguments& arguments) const;

 private:
  std::unique_ptr<cudnnContext, void (*)(cudnnHandle_t)> handle_{nullptr, nullptr};
};

// The engines that cuDNN's heuristics offer for a convolution, best first, less those that are
// compiled at run time, are not deterministic, or do not sum plainly in float32.
class Offers {
 public:
  Offers(const Cudnn& cudnn, CudnnConvolution convolution);

  std::optional<CudnnPlan> Next();

 private:
  cudnnHandle_t handle_;
  CudnnConvolution convolution_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  std::deque<cudnnBackendHeurMode_t> modes_;  // those not yet asked
  std::deque<Descriptor> configs_;
  int rank_ = -1;
};

}  // namespace convserve::cuda
