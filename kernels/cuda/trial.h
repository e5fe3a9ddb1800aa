#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/cuda/cudnn.h"
#include "kernels/cuda/stream.h"

namespace convserve::cuda {

// Made-up tensors for one convolution, on which its engines are tried. Each function waits for the
// stream, and throws Error if the engine cannot run.
class Trial {
 public:
  // Whether the tensors are small enough to be made beside those of the batches.
  static bool Fits(const CudnnConvolution& convolution);

  Trial(CudnnConvolution convolution, RawStream& stream, const Cudnn& cudnn);

  // Whether sums that are all NaN come out as NaN.
  bool KeepsNan(const CudnnPlan& plan);

  // Whether two engines give equal outputs. The seeded numbers are never 0, and have so few bits
  // that float32 sums them exactly in any order, so equal is what Conv2d's bound comes to. For
  // strict float32 they have one bit more than TF32 holds.
  bool Agree(const CudnnPlan& first, const CudnnPlan& second);

  // Of one run on those numbers. With `replay` the host's time to launch is left out.
  Duration Time(const CudnnPlan& plan, bool replay);

 private:
  void Seed();
  void Fill(const TensorType& type, int bits, std::byte* to);
  void Launch(const CudnnPlan& plan, std::byte* output);
  void MakeWorkspace(const CudnnPlan& plan);
  // Part of an output, from element `first` on.
  std::vector<float> Read(const std::byte* output, int64_t first);

  CudnnConvolution convolution_;
  RawStream& stream_;
  const Cudnn& cudnn_;
  Buffer input_;
  Buffer packed_;
  Buffer residual_;
  Buffer output_;
  Buffer workspace_;
  int64_t workspace_bytes_ = 0;
  bool seeded_ = false;
};

}  // namespace convserve::cuda
