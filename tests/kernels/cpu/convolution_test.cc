// The CPU's own convolutions, at sizes that reach each of their blocks, panels, slices and bands.

#include <algorithm>
#include <cmath>

#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

const Window kBordered{.padding = {1, 1, 1, 1}};

class CpuConvolutionTest : public OpTest {
 protected:
  Call Layer(const Window& window, const Shape& input, const Shape& weight, bool residual,
             bool relaxed = false) {
    const Conv2d op{{window, input[1] / weight[1], kChannelsLast},
                    FindActivation(random.Pick(std::array{"relu", "relu6", "abs"})),
                    false,
                    relaxed};
    Call call{op,
              {random.Numbers({kFloat32, input, kChannelsLast}),
               random.Numbers({kFloat32, weight, random.Pick(kFormats)}),
               random.Numbers({kFloat32, {weight[0]}})}};
    if (!residual) return call;
    const std::array types = {call.operands[0].type, call.operands[1].type};
    call.operands.insert(call.operands.begin() + 1, random.Numbers(op.Infer(types).output));
    call.op = ResidualConv2d{op};
    return call;
  }

  void ExpectQuantized(const Window& window, const Shape& input, const Shape& weight) {
    const DType weights = random.Pick(std::array{kInt8, kUInt8});
    const int32_t middle = weights == kInt8 ? 0 : 128;
    QuantizedConv2d op{
        {window, input[1] / weight[1], kChannelsLast}, 3, {random.OneIn(2) ? middle : 5}};
    if (!random.OneIn(3)) {
      op.requantization = {.x_scale = 0x1p-9,
                           .y_zero_point = 9,
                           .y_dtype = random.Pick(std::array{kInt8, kUInt8}),
                           .rounding = random.Pick(std::array{
                               Rounding::kHalfEven, Rounding::kHalfUp, Rounding::kHalfAway})};
    }
    ExpectOracle(
        {op,
         {random.Numbers({random.Pick(std::array{kInt8, kUInt8}), input, kChannelsLast}),
          random.Numbers({weights, weight}), Filled({kInt32, {weight[0]}}, {-700, 0, 12'345})}});
  }
};

TEST_F(CpuConvolutionTest, EveryWindowDenseGroupedAndDepthwise) {
  const auto [height, width] = kWindowedImage;
  for (const auto& [kernel, window] : WindowCases()) {
    for (const auto [channels, filters, depth] :
         {std::array<int64_t, 3>{5, 19, 5}, {33, 16, 33}, {6, 34, 3}, {35, 35, 1}}) {
      const Shape input = {2, channels, height, width};
      const Shape weight = {filters, depth, kernel.height, kernel.width};
      ExpectOracle(Layer(window, input, weight, random.OneIn(2)));
      ExpectQuantized(window, input, weight);
    }
  }
}

TEST_F(CpuConvolutionTest, DeepWideAndTallLayers) {
  const std::vector<std::pair<Shape, Shape>> layers = {{{1, 701, 2, 5}, {48, 701, 1, 1}},
                                                       {{1, 100, 3, 4}, {151, 100, 3, 3}},
                                                       {{3, 4, 19, 17}, {80, 4, 3, 2}},
                                                       {{2, 261, 37, 5}, {261, 1, 3, 3}},
                                                       {{1, 16, 18, 17}, {16, 1, 17, 16}}};
  for (const auto& [input, weight] : layers) {
    for (const bool residual : {false, true})
      ExpectOracle(Layer(kBordered, input, weight, residual));
    ExpectQuantized(kBordered, input, weight);
  }
}

TEST_F(CpuConvolutionTest, ADepthwiseSumPastFloat32IsExact) {
  ExpectValues(
      {QuantizedConv2d{{.groups = 16, .format = kChannelsLast}},
       {Filled({kUInt8, {1, 16, 31, 31}}, {255}), Filled({kUInt8, {16, 1, 31, 31}}, {255})}},
      {31 * 31 * 255 * 255});
}

TEST_F(CpuConvolutionTest, ABiasPastThirtyTwoBitsWithTheSumDoesNotWrap) {
  const QuantizedConv2d op{
      {.format = kChannelsLast}, 0, {0}, Requantization{.x_scale = 0x1p-25, .y_dtype = kInt8}};
  ExpectValues({op,
                {Filled({kUInt8, {1, 4, 1, 1}}, {255}),
                 Filled({kInt8, {32, 4, 1, 1}}, {127, 127, 127, 127, -128, -128, -128, -128}),
                 Filled({kInt32, {32}}, {INT32_MAX, INT32_MIN})}},
               {64, -64});
}

// Both sizes of tile, ragged edges, several chunks, and filters that do not fill a vector.
TEST_F(CpuConvolutionTest, WinogradIsCloseToTheDirectSumAndIsNotIt) {
  const std::vector<std::pair<Shape, int64_t>> layers = {
      {{1, 16, 7, 8}, 16}, {{2, 19, 13, 18}, 37}, {{3, 24, 22, 19}, 70}, {{1, 130, 12, 16}, 17}};
  for (const auto& [input, filters] : layers) {
    for (const bool residual : {false, true}) {
      const Window window = residual ? kBordered : Window{.padding = {0, 2, 3, 1}};
      Call call = Layer(window, input, {filters, input[1], 3, 3}, residual, true);
      const std::vector<double> fast = Compute(call).values;
      (residual ? std::get<ResidualConv2d>(call.op).conv : std::get<Conv2d>(call.op)).relaxed =
          false;
      const std::vector<double> exact = Compute(call).values;
      const auto largest = [&](size_t operand) {
        return std::abs(std::ranges::max(call.operands[operand].values, {},
                                         [](double x) { return std::abs(x); }));
      };
      // That of one sum of products of the largest factors, which is far below the stated bound.
      const double tolerance = 9 * input[1] * largest(0) * largest(residual ? 2 : 1) * 0x1p-21;
      for (size_t i = 0; i < exact.size(); ++i)
        ASSERT_NEAR(fast[i], exact[i], tolerance) << ToString(input) << i;
      EXPECT_NE(fast, exact);
    }
  }
}

TEST_F(CpuConvolutionTest, UnderWinogradAnInfinitePixelSpoilsOnlyItsOwnTiles) {
  Array input = Filled({kFloat32, {1, 16, 16, 16}, kChannelsLast}, {1});
  input.values[7 * 16 + 7] = kInfinity;
  const Array output = Compute(
      {Conv2d{{kBordered}, {}, false, true}, {input, Filled({kFloat32, {16, 16, 3, 3}}, {1})}});
  for (int y = 1; y < 15; ++y) {
    for (int x = 1; x < 15; ++x) {
      const double value = output.values[y * 16 + x];
      if (std::abs(y - 7) <= 1 && std::abs(x - 7) <= 1) {
        EXPECT_FALSE(std::isfinite(value));
      } else if (std::min(y, x) < 4 || std::max(y, x) >= 12) {
        EXPECT_NEAR(value, 144, 1e-3);
      }
    }
  }
}

}  // namespace
}  // namespace convserve::testing
