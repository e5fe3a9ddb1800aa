// Products of matrices in cuBLASLt, and what takes its place.

#include "tests/kernels/cuda/stand_in_test.h"

namespace convserve::testing {
namespace {

using ProductsTest = OnStandIns;

TEST_F(ProductsTest, OnlyTf32CutsTheFactors) {
  Runner runner(cuda::MakeBackend(0), kAmple);
  const Array factor = Filled({DType::kFloat32, {1, 1, 1}}, {1 + 0x1p-12});
  for (const bool tf32 : {false, true}) {
    const Request request({MatMul{.tf32 = tf32}, {factor, Filled(factor.type, {1})}});
    runner.Run(request.graph(), std::array{request.Whole()});
    EXPECT_EQ(request.Output().values[0], tf32 ? 1 : factor.values[0]);
  }
}

TEST_F(ProductsTest, OneThatTheLibraryLacksIsReportedOnceAndOurKernelServes) {
  for (const bool has_products : {true, false}) {
    stand_in::Install({.has_products = has_products});
    Runner runner(cuda::MakeBackend(0), kAmple);
    const Call call = {MatMul{true},
                       {random.Numbers({DType::kFloat16, {2, 3, 4, 5}}),
                        random.Numbers({DType::kFloat16, {2, 3, 6, 5}})}};
    for (int turn = 0; turn < 3; ++turn) ExpectRight(runner, call);
    EXPECT_EQ(FallbacksOf(runner, Fallback::kMatMul), has_products ? 0 : 1);
  }
}

TEST_F(ProductsTest, MoreThanTheLibraryTakesAtOnce) {
  Runner runner(cuda::MakeBackend(0), kAmple);
  const TensorType type{DType::kFloat32, {1, (1 << 15) + 3, 1, 2}};
  ExpectRight(runner, {MatMul{true}, {random.Numbers(type), random.Numbers(type)}});
}

}  // namespace
}  // namespace convserve::testing
