#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

using Conv2dTest = OpTest;

TEST_F(Conv2dTest, SamePaddingUsesTheDilatedKernelAndNeverGoesBelowZero) {
  const auto same = [](int64_t stride, int64_t dilation, PaddingRule rule) {
    return Conv2d{{{.stride = {1, stride}, .dilation = {1, dilation}, .rule = rule}}};
  };
  const std::vector operands = {Row({1, 2, 3, 4, 5, 6}), Row({1, 1, 1})};
  ExpectValues({same(2, 2, PaddingRule::kSame), operands}, {6, 12, 10});
  ExpectValues({same(2, 2, PaddingRule::kSameLower), operands}, {4, 9, 8});
  ExpectValues({same(4, 1, PaddingRule::kSame), {Row({1, 2, 3, 4}), Row({1})}}, {1});
}

TEST_F(Conv2dTest, OneByOneKernelKeepsItsPadding) {
  ExpectValues({Conv2d{{{.padding = {1, 1, 1, 1}}}},
                {Filled({kFloat32, {1, 1, 2, 2}}, {1, 2, 3, 4}), Row({2})}},
               {0, 0, 0, 0, 0, 2, 4, 0, 0, 6, 8, 0, 0, 0, 0, 0});
}

TEST_F(Conv2dTest, PaddingIsTopLeftBottomRight) {
  ExpectValues({Conv2d{{{.padding = {0, 1, 1, 0}}}},
                {Filled({kFloat32, {1, 1, 2, 3}}, {1, 2, 3, 4, 5, 6}),
                 Filled({kFloat32, {1, 1, 2, 2}}, {1}), Filled({kFloat32, {1}}, {10})}},
               {15, 22, 26, 14, 19, 21});
}

TEST_F(Conv2dTest, OneInputChannelStillGivesChannelsLastBytes) {
  const Array output = Compute({Conv2d{{.format = kChannelsLast}},
                                {Filled({kFloat32, {1, 1, 2, 2}}, {1, 2, 3, 4}),
                                 Filled({kFloat32, {2, 1, 1, 1}}, {1, 10})}});
  EXPECT_EQ(ToBytes(output), ToBytes(Row({1, 10, 2, 20, 3, 30, 4, 40})));
}

TEST_F(Conv2dTest, Float32IsStrict) {
  Array identity = Filled({kFloat32, {64, 64, 1, 1}}, {0});
  for (int k = 0; k < 64; ++k) identity.values[k * 65] = 1;
  for (const Format format : kFormats) {
    ExpectValues({Conv2d{{.format = format}},
                  {Filled({kFloat32, {2, 64, 4, 8}, format}, {1 + 0x1p-12}), identity}},
                 {1.000244140625});
  }
}

TEST_F(Conv2dTest, Tf32IsExactOnSmallIntegers) {
  const Call call{Conv2d{.tf32 = true},
                  {Filled({kFloat32, {2, 8, 3, 5}}, {3}), Filled({kFloat32, {8, 8, 2, 3}}, {2})}};
  ExpectValues(call, {288});
}

TEST_F(Conv2dTest, SamplesNeedNotBeAligned) {
  for (const Format format : kFormats) {
    ExpectValues({Conv2d{{.groups = 3, .format = format}},
                  {Filled({kFloat16, {3, 3, 5, 5}, format}, {1}),
                   Filled({kFloat16, {3, 1, 3, 3}}, {1}), Filled({kFloat16, {3}}, {1})}},
                 {10});
  }
}

TEST_F(Conv2dTest, SixteenBitSumsAreFloat32AndRoundOnce) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    // A 16-bit sum of ones stalls at 256 or 2048.
    const Array ones = Filled({dtype, {1, 512, 2, 4}}, {1});
    ExpectValues({Conv2d{}, {ones, ones}}, {4096});
    // Neither the sum, 4097, nor the bias is a 16-bit value.
    ExpectValues(
        {Conv2d{}, {Row({4096, 1}, dtype), Row({1, 1}, dtype), {{kFloat32, {1}}, {-4094.5}}}},
        {2.5});
    // The products are past float16, and the activation brings their sum back.
    ExpectValues({Conv2d{.activation = FindActivation("sqrt")},
                  {Row({512, 512}, dtype), Row({256, 256}, dtype)}},
                 {512});
  }
}

TEST_F(Conv2dTest, EveryWindowInEveryDTypeAndFormat) {
  const auto [height, width] = kWindowedImage;
  for (const auto& [kernel, window] : WindowCases()) {
    for (const DType dtype : kFloatDTypes) {
      for (const Format format : kFormats) {
        ExpectOracle({Conv2d{{window, 1, format}},
                      {random.Numbers({dtype, {2, 3, height, width}, format}),
                       random.Numbers({dtype, {4, 3, kernel.height, kernel.width}}),
                       random.Numbers({dtype, {4}})}});
      }
    }
  }
}

TEST_F(Conv2dTest, EveryWindowDepthwiseInEveryMode) {
  const auto [height, width] = kWindowedImage;
  for (const auto& [kernel, window] : WindowCases()) {
    for (const PadMode mode : kPadModes) {
      ExpectOracle({Conv2d{{window, 3, random.Pick(kFormats)}},
                    {random.Numbers({kFloat32, {2, 3, height, width}, random.Pick(kFormats)}),
                     random.Numbers({kFloat32, {3, 1, kernel.height, kernel.width}})},
                    mode});
    }
  }
}

TEST_F(Conv2dTest, EveryMixOfFormats) {
  const std::vector<std::pair<Shape, Shape>> shapes = {{{2, 5, 4, 6}, {3, 5, 2, 3}},
                                                       {{2, 1, 4, 6}, {3, 1, 2, 3}},
                                                       {{2, 5, 4, 6}, {1, 5, 2, 3}},
                                                       {{2, 5, 1, 1}, {3, 5, 1, 1}},
                                                       {{1, 1, 1, 1}, {1, 1, 1, 1}}};
  for (const auto& [input, weight] : shapes) {
    for (const DType dtype : kFloatDTypes) {
      for (int mix = 0; mix < 8; ++mix) {
        ExpectOracle({Conv2d{{.format = kFormats[mix / 4]}},
                      {random.Numbers({dtype, input, kFormats[mix % 2]}),
                       random.Numbers({dtype, weight, kFormats[mix / 2 % 2]})}});
      }
    }
  }
}

TEST_F(Conv2dTest, EveryChannelCountPlainGroupedAndDepthwise) {
  struct Channels {
    int64_t groups, depth, filters;
  };
  for (int64_t count = 1; count <= 17; ++count) {
    for (const auto [groups, depth, filters] : {Channels{1, count, 18 - count},
                                                {2, count, 2 * count},
                                                {count, 1, count},
                                                {count, 1, 2 * count}}) {
      for (const DType dtype : kFloatDTypes) {
        ExpectOracle({Conv2d{{{.padding = {1, 0, 0, 2}}, groups, random.Pick(kFormats)}},
                      {random.Numbers({dtype, {2, groups * depth, 3, 5}, random.Pick(kFormats)}),
                       random.Numbers({dtype, {filters, depth, 2, 3}, random.Pick(kFormats)}),
                       random.Numbers({random.OneIn(2) ? dtype : kFloat32, {filters}})}});
      }
    }
  }
}

TEST_F(Conv2dTest, UInt8PicturesMeetFloatWeights) {
  for (const DType dtype : kFloatDTypes) {
    ExpectValues({Conv2d{}, {Row({0, 128, 255}, kUInt8), Row({1}, dtype)}}, {0, 128, 255});
    for (const PadMode mode : kPadModes) {
      ExpectOracle({Conv2d{{{.padding = {1, 2, 0, 1}}}},
                    {random.Numbers({kUInt8, {2, 3, 5, 7}, kChannelsLast}),
                     random.Numbers({dtype, {4, 3, 2, 3}})},
                    mode});
    }
  }
}

TEST_F(Conv2dTest, AFusedReluKeepsNaN) {
  for (const DType dtype : kFloatDTypes) {
    for (const int64_t groups : {1, 8}) {
      const Conv2d op{{.groups = groups, .format = kChannelsLast}, FindActivation("relu")};
      const Array image = Filled({dtype, {2, 8, 2, 3}, kChannelsLast}, {kNaN, -1, 1});
      const Array weight = Filled({dtype, {8, 8 / groups, 1, 1}}, {groups / 8.0});
      ExpectValues({op, {image, weight}}, {kNaN, 0, 1});
      ExpectValues({ResidualConv2d{op}, {Filled(image.type, {0}), image, weight}}, {kNaN, 0, 1});
    }
  }
}

TEST_F(Conv2dTest, NaNAndInfinityReachOnlyTheirOwnWindowsGroupAndSample) {
  for (const DType dtype : kFloatDTypes) {
    for (const int64_t groups : {1, 2, 6}) {
      for (const Format format : kFormats) {
        Array input = random.Numbers({dtype, {3, 6, 5, 7}, format});
        input.values[3 * 35 + 9] = kNaN;
        input.values[2 * 6 * 35] = kInfinity;
        ExpectOracle({Conv2d{{{.padding = {1, 1, 0, 1}}, groups, format}},
                      {input, random.Numbers({dtype, {6, 6 / groups, 2, 3}})}});
      }
    }
  }
}

}  // namespace
}  // namespace convserve::testing
