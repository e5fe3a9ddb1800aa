#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/ops/jobs.h"
#include "kernels/runtime/step.h"

struct cublasLtContext;

namespace convserve::cuda {

// A cuBLASLt handle. The library is opened when a GPU is first used, so that the server starts on a
// machine without it. Not thread-safe.
class CublasLt {
 public:
  // Throws Error if the library is missing. cuDNN would abort the process in that case.
  static void Open();

  CublasLt();

  // Queues the products of the first two inputs. False if the library has no way to them.
  bool Multiply(const Products& shape, DType dtype, bool tf32, const StepArguments& arguments,
                cudaStream_t stream) const;

 private:
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace convserve::cuda
