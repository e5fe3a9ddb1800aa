// Joins the op suite on the CUDA back end, with sizes on each side of its kernels' boundaries.

#include "tests/support/activations.h"
#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

using TilesTest = OpTest;

TEST_F(TilesTest, TransposesOfEveryWidthAndAlignment) {
  for (const DType dtype : {kUInt8, kFloat16, kInt32}) {
    for (const int64_t channels : {15, 16, 17, 64, 65, 80}) {
      for (const int64_t pixels : {15, 16, 63, 144}) {
        for (const int from : {0, 1}) {
          ExpectOracle({Clone{dtype, kFormats[1 - from]},
                        {random.Numbers({dtype, {2, channels, 1, pixels}, kFormats[from]})}});
        }
      }
    }
  }
}

TEST_F(TilesTest, PadsPixelsOfWholeVectors) {
  for (const DType dtype : {kInt8, kBFloat16, kFloat32}) {
    const Array image = random.Numbers({dtype, {2, 32, 3, 4}, kChannelsLast});
    ExpectOracle({Pad{{1, -1, 2, 3}, PadMode::kConstant, -3}, {image}});
    for (const PadMode mode : kPadModes) ExpectOracle({Pad{{4, 1, 0, 6}, mode}, {image}});
  }
}

// A thread reuses its offsets for a stack of planes, and the last stack may be short.
TEST_F(TilesTest, GathersOverEveryCountOfPlanes) {
  for (const DType dtype : {kUInt8, kFloat16, kFloat32}) {
    for (const int64_t planes : {1, 2, 7, 8, 15, 16, 17, 33, 67}) {
      const Array image = random.Numbers({dtype, {1, planes, 3, random.Int(3, 5)}});
      ExpectOracle({Unfold{{3, 3}, {.padding = {1, 1, 1, 1}}}, {image}});
      ExpectOracle({Pad{{1, 0, 1, 2}, random.Pick(kPadModes)}, {image}});
    }
  }
}

TEST_F(TilesTest, DepthwiseOnEachSideOfItsStripsAndVectors) {
  for (const int64_t channels : {2, 4, 7, 8, 24}) {
    for (const int64_t width : {1, 3, 4, 5, 9}) {
      const DType dtype = random.Pick(kFloatDTypes);
      const Window window{.stride = {random.Int(1, 2), random.Int(1, 2)},
                          .dilation = {1, random.Int(1, 2)},
                          .padding = {0, 2, 1, 3}};
      const Conv2d op{{window, channels, kChannelsLast}, random.Pick(ActivationCases()).function};
      Call call{op,
                {random.Numbers({dtype, {2, channels, 4, width}, random.Pick(kFormats)}),
                 random.Numbers({dtype, {channels, 1, 2, 3}}),
                 random.Numbers({random.OneIn(2) ? dtype : kFloat32, {channels}})}};
      ExpectOracle(call);
      call.operands.insert(call.operands.begin() + 1, random.Numbers(Oracle(call).array.type));
      ExpectOracle({ResidualConv2d{op}, call.operands});
    }
  }
}

TEST_F(TilesTest, CropsAndBordersFarLargerThanTheImage) {
  constexpr int64_t kFar = kMaxWindowValue;
  for (const int64_t far : {kFar, int64_t{1} << 30}) {
    const Array image = random.Numbers({kFloat32, {2, 2, 3, 4}});
    ExpectValues({Pad{{-far, far, far, -far}, PadMode::kConstant, 7}, {image}}, {7});
    const Window window{.stride = {far, far}, .padding = {far, 0, 0, far}};
    ExpectOracle({Unfold{{2, 3}, window}, {image}});
    ExpectOracle({Conv2d{{window}}, {image, random.Numbers({kFloat32, {3, 2, 2, 3}})}});
  }
}

TEST_F(TilesTest, QuantizedTilesWithEveryKindOfEdge) {
  for (const int64_t depth : {1, 3, 16, 17, 48}) {
    for (const int64_t filters : {7, 8, 64, 65}) {
      const int64_t groups = random.Int(1, 2);
      const DType x = random.Pick(kEightBitDTypes);
      const DType w = random.Pick(kEightBitDTypes);
      QuantizedConv2d op{{{.dilation = {2, 1}, .padding = {1, 0, 2, 1}}, groups},
                         static_cast<int32_t>(random.Number(x))};
      op.convolution.format = random.Pick(kFormats);
      op.w_zero_point.resize(groups * filters);
      for (int32_t& zero_point : op.w_zero_point) zero_point = random.Number(w);
      if (random.OneIn(3)) op.requantization = {.x_scale = 0.001F, .y_dtype = x};
      ExpectOracle({op,
                    {random.Numbers({x, {2, groups * depth, 5, 8}, random.Pick(kFormats)}),
                     random.Numbers({w, {groups * filters, depth, 2, 3}, random.Pick(kFormats)}),
                     Filled({kInt32, {groups * filters}}, {70'001, -2e9, 5, 2e9, -300})}});
    }
  }
}

TEST_F(TilesTest, QuantizedTilesInEveryWindow) {
  const auto [height, width] = kWindowedImage;
  for (const auto& [kernel, window] : WindowCases()) {
    ExpectOracle({QuantizedConv2d{{window}, 200, {-5}},
                  {random.Numbers({kUInt8, {1, 2, height, width}}),
                   random.Numbers({kInt8, {8, 2, kernel.height, kernel.width}})}});
  }
}

}  // namespace
}  // namespace convserve::testing
