// Runs the op suite on a real GPU.
//
//   ops_cuda_test [--gtest_...] [wide]
//
// `wide` chooses, for all sizes, 64-bit indices and no cuDNN. CUDA_VISIBLE_DEVICES picks the GPU.

#include <gtest/gtest.h>

#include <iostream>
#include <string_view>

#include "kernels/cuda/backend.h"
#include "kernels/tensor/error.h"
#include "tests/support/backend.h"

namespace {

convserve::cuda::Options options;

}  // namespace

std::unique_ptr<convserve::Backend> convserve::testing::MakeTestBackend() {
  return cuda::MakeBackend(0, options);
}

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (argc > 1 && std::string_view(argv[1]) == "wide") options.narrow_limit = 0;
  try {
    std::cout << convserve::testing::MakeTestBackend()->info().description << '\n';
  } catch (const convserve::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return RUN_ALL_TESTS();
}
