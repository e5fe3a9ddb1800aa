#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

class QuantizedConv2dTest : public OpTest {
 protected:
  int32_t ZeroPoint(DType dtype) { return static_cast<int32_t>(random.Number(dtype)); }
};

constexpr std::array<std::pair<DType, DType>, 4> kPairs = {
    {{kUInt8, kInt8}, {kUInt8, kUInt8}, {kInt8, kInt8}, {kInt8, kUInt8}}};
constexpr std::array kRoundings = {Rounding::kHalfEven, Rounding::kHalfUp, Rounding::kHalfAway};

TEST_F(QuantizedConv2dTest, TheBorderHoldsTheZeroPoint) {
  ExpectValues({QuantizedConv2d{{{.padding = {1, 1, 1, 1}}}, 128},
                {Filled({kUInt8, {1, 1, 3, 3}}, {130}), Filled({kInt8, {1, 1, 3, 3}}, {1})}},
               {8, 12, 8, 12, 18, 12, 8, 12, 8});
}

TEST_F(QuantizedConv2dTest, PairsOfProductsDoNotSaturate) {
  ExpectValues({QuantizedConv2d{},
                {Filled({kUInt8, {1, 4, 1, 1}}, {255}), Filled({kInt8, {1, 4, 1, 1}}, {127})}},
               {129540});
}

TEST_F(QuantizedConv2dTest, RoundsBeforeAddingTheZeroPoint) {
  const auto halved = [](Rounding rounding) {
    return Call{QuantizedConv2d{.requantization = Requantization{1, {1}, 2, 1, kInt8, rounding}},
                {Row({1, 3, 5, -1, -3, -5}, kInt8), Row({1}, kInt8)}};
  };
  ExpectValues(halved(Rounding::kHalfEven), {1, 3, 3, 1, -1, -1});
  ExpectValues(halved(Rounding::kHalfUp), {2, 3, 4, 1, 0, -1});
  ExpectValues(halved(Rounding::kHalfAway), {2, 3, 4, 0, -1, -2});
}

TEST_F(QuantizedConv2dTest, TiesNearTiesAndSaturationInEveryRounding) {
  const std::vector<float> scales = {0.5F,     0.25F, 1.5F,   0.49999997F, 0.50000006F, 0.1F,
                                     1.0F / 6, 2.5F,  1e-30F, 1e9F,        3e38F};
  const Array input{{kInt8, {1, 1, 8, 32}}, EveryValue(kInt8).values};
  const Array ones = Filled({kInt8, {std::ssize(scales), 1, 1, 1}}, {1});
  for (const Rounding rounding : kRoundings) {
    for (const DType dtype : kEightBitDTypes) {
      for (const Format format : kFormats) {
        ExpectOracle(
            {QuantizedConv2d{
                 {.format = format}, 0, {0}, Requantization{1, scales, 1, 101, dtype, rounding}},
             {input, ones}});
      }
    }
  }
}

TEST_F(QuantizedConv2dTest, ExtremeValuesAndZeroPoints) {
  for (const auto& [x, w] : kPairs) {
    for (int corner = 0; corner < 16; ++corner) {
      const auto end = [&](DType dtype, int bit) {
        return (corner >> bit) % 2 == 0 ? Lowest(dtype) : Highest(dtype);
      };
      ExpectOracle(
          {QuantizedConv2d{{{.padding = {1, 0, 0, 1}}},
                           static_cast<int32_t>(end(x, 0)),
                           {static_cast<int32_t>(end(w, 1))}},
           {Filled({x, {1, 20, 3, 4}}, {end(x, 2)}), Filled({w, {3, 20, 2, 3}}, {end(w, 3)})}});
    }
  }
}

TEST_F(QuantizedConv2dTest, SumsPastFloat32AreExact) {
  for (const auto& [x, w] : kPairs) {
    // Odd sums of up to 33,025 products, the most that int32 is sure to hold.
    for (const int64_t depth : {301, 6605}) {
      const Array input = Filled({x, {1, depth, 2, 6}}, {Highest(x), Highest(x), Highest(x) - 2});
      const Array weight = Filled({w, {2, depth, 1, 5}}, {Highest(w)});
      const auto x_zero_point = static_cast<int32_t>(Lowest(x));
      ExpectOracle({QuantizedConv2d{{}, x_zero_point}, {input, weight}});
      const std::vector w_zero_point = {static_cast<int32_t>(Lowest(w)), 1};
      ExpectOracle({QuantizedConv2d{{}, x_zero_point, w_zero_point}, {input, weight}});
      ExpectOracle({QuantizedConv2d{{}, x_zero_point, w_zero_point, Requantization{1e-7F}},
                    {input, weight}});
    }
  }
}

TEST_F(QuantizedConv2dTest, TheBiasAddsAsAnIntegerAndNeverWraps) {
  const auto biased = [](const QuantizedConv2d& op, const std::vector<double>& bias) {
    return Call{
        op, {Row({-2, 0, 2}, kInt8), Filled({kInt8, {2, 1, 1, 1}}, {1}), {{kInt32, {2}}, bias}}};
  };
  ExpectValues(biased({}, {16777217, 2147467263}),
               {16777215, 16777217, 16777219, 2147467261, 2147467263, 2147467265});
  EXPECT_TRUE(Refuses([&] { Compute(biased({}, {0, 2147467264})); }, {"could overflow"}));
  for (const Format format : kFormats) {
    const QuantizedConv2d op{{.format = format}, 0, {0}, Requantization{.y_dtype = kInt8}};
    ExpectValues(biased(op, {2147483647, -2147483648.0}), {127, 127, 127, -128, -128, -128});
  }
}

TEST_F(QuantizedConv2dTest, EveryWindowInEveryPairOfDTypes) {
  const auto [height, width] = kWindowedImage;
  for (const auto& [kernel, window] : WindowCases()) {
    for (const auto& [x, w] : kPairs) {
      ExpectOracle(
          {QuantizedConv2d{{window, 1, random.Pick(kFormats)}, ZeroPoint(x), {ZeroPoint(w)}},
           {random.Numbers({x, {2, 3, height, width}, random.Pick(kFormats)}),
            random.Numbers({w, {4, 3, kernel.height, kernel.width}, random.Pick(kFormats)}),
            Filled({kInt32, {4}}, {70'001, -2e9, 5, 2e9})}});
    }
  }
}

TEST_F(QuantizedConv2dTest, PerChannelValuesAtEveryChannelCount) {
  struct Channels {
    int64_t groups, depth, filters;
  };
  for (int64_t count = 1; count <= 17; ++count) {
    for (const auto [groups, depth, filters] : {Channels{1, count, 18 - count},
                                                {2, count, 2 * count},
                                                {count, 1, count},
                                                {count, 1, 2 * count}}) {
      const auto [x, w] = random.Pick(kPairs);
      const DType y = random.Pick(kEightBitDTypes);
      QuantizedConv2d op{{{.padding = {1, 0, 0, 2}}, groups, random.Pick(kFormats)}, ZeroPoint(x)};
      Requantization to{0.02F, {}, 0.7F, ZeroPoint(y), y, random.Pick(kRoundings)};
      op.w_zero_point.clear();
      for (int64_t k = 0; k < filters; ++k) {
        op.w_zero_point.push_back(ZeroPoint(w));
        to.w_scale.push_back(static_cast<float>(random.Real(0.01, 0.1)));
      }
      const std::vector operands = {
          random.Numbers({x, {2, groups * depth, 3, 5}, random.Pick(kFormats)}),
          random.Numbers({w, {filters, depth, 2, 3}, random.Pick(kFormats)}),
          Filled({kInt32, {filters}}, {1000, -3000, 77})};
      ExpectOracle({op, operands});
      op.requantization = to;
      ExpectOracle({op, operands});
    }
  }
}

}  // namespace
}  // namespace convserve::testing
