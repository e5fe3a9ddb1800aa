// What the CPU back end promises beyond the op suite.

#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;

using CpuTest = OpTest;

TEST_F(CpuTest, ConvolutionOverPaddingFarTooLargeToStore) {
  for (const int64_t far : {int64_t{20'000}, kMaxWindowValue}) {
    for (const Window& window : {Window{{far, far}, {1, 1}, {far, far, far, far}},
                                 {{1, 2}, {far, far}, {far, 0, far, far}},
                                 {{2, 1}, {1, far}, {1, far, 0, 0}}}) {
      for (const Format format : kFormats) {
        const DType dtype = random.Pick(kFloatDTypes);
        ExpectOracle({Conv2d{{window, 2, format}},
                      {random.Numbers({dtype, {2, 4, 5, 6}, format}),
                       random.Numbers({dtype, {6, 2, 3, 2}, format})}});
        ExpectOracle({QuantizedConv2d{{window, 2, format}, 9},
                      {random.Numbers({kUInt8, {2, 4, 5, 6}, format}),
                       random.Numbers({kInt8, {6, 2, 3, 2}, format})}});
      }
    }
  }
}

TEST_F(CpuTest, RefusesABorderThatIsBothHugeAndRead) {
  const Call call{Conv2d{{{{500, 500}, {1, 1}, {50'000, 50'000, 50'000, 50'000}}}},
                  {Row({1}), Filled({kFloat32, {1, 1, 300, 400}}, {1})}};
  EXPECT_TRUE(Refuses([&] { Compute(call); }, {"padded input", "4800000000 pixels", "134217727"}));
  const Call reflected{call.op, call.operands, PadMode::kReflect};
  EXPECT_TRUE(Refuses([&] { Compute(reflected); }, {"padded input", "10000200001 pixels"}));
}

}  // namespace
}  // namespace convserve::testing
