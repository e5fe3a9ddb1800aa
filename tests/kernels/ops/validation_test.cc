#include <cmath>

#include "kernels/tensor/number.h"
#include "tests/support/match.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

using Phrases = std::vector<std::string_view>;

constexpr int64_t kHuge = kMaxWindowValue;

TensorType Floats(Shape shape) { return {kFloat32, std::move(shape)}; }

const TensorType kImage = Floats({2, 4, 6, 7});
const TensorType kWeight = Floats({6, 4, 2, 3});

// The output's type. The constants have no bytes, so they can be of any size.
TensorType Build(const Op& op, const std::vector<TensorType>& types,
                 PadMode mode = PadMode::kConstant) {
  GraphBuilder builder;
  std::vector<ValueId> operands;
  operands.reserve(types.size());
  const size_t varying = Call{op, std::vector<Array>(types.size())}.varying_operands();
  for (const TensorType& type : types) {
    operands.push_back(operands.size() < varying
                           ? builder.AddInput(type)
                           : builder.AddConstant(std::make_shared<Constant>(Constant{type})));
  }
  const ValueId output = AddLowered(builder, op, mode, operands);
  return std::move(builder).Build({output})->values[output].type;
}

void ExpectRefused(const Op& op, const std::vector<TensorType>& types, const Phrases& phrases) {
  EXPECT_TRUE(Refuses([&] { Build(op, types); }, phrases));
}

// Every op that slides a window, over an image of `image`.
void ExpectEachRefuses(Extent image, Extent kernel, const Window& window, const Phrases& phrases) {
  const TensorType input = Floats({1, 1, image.height, image.width});
  const TensorType weight = Floats({1, 1, kernel.height, kernel.width});
  ExpectRefused(Unfold{kernel, window}, {input}, phrases);
  ExpectRefused(Fold{image, kernel, window}, {Floats({1, 1, 1})}, phrases);
  ExpectRefused(Conv2d{{window}}, {input, weight}, phrases);
  ExpectRefused(QuantizedConv2d{{window}}, {input.With(kUInt8), weight.With(kInt8)}, phrases);
}

TEST(WindowValidation, TheKernelExceedsTheInputWhereDivisionWouldGiveOnePosition) {
  ExpectEachRefuses({2, 2}, {3, 3}, {.stride = {2, 2}}, {"kernel exceeds the input", "spans 3"});
  ExpectEachRefuses({6, 6}, {3, 3}, {{2, 2}, {3, 3}}, {"kernel exceeds the input", "spans 7"});
  ExpectEachRefuses({9, 2}, {1, 4}, {{1, 5}, {1, 1}, {0, 1, 0, 0}},
                    {"kernel width 4", "width 2 with padding is 3"});
  ExpectEachRefuses({2, 9}, {2, 1}, {.dilation = {kHuge, 1}}, {"height", "spans 2147483648"});
}

TEST(WindowValidation, ValuesOutOfRange) {
  for (const int64_t bad : {int64_t{0}, int64_t{-1}, kHuge + 1, INT64_MIN, INT64_MAX}) {
    const std::string text = std::to_string(bad);
    for (const Extent extent : {Extent{bad, 2}, Extent{2, bad}}) {
      ExpectEachRefuses({6, 7}, {2, 3}, {.stride = extent}, {"stride", text, "from 1 to"});
      ExpectEachRefuses({6, 7}, {2, 3}, {.dilation = extent}, {"dilation", text, "from 1 to"});
      ExpectRefused(Unfold{extent}, {kImage}, {"kernel_size", text});
      ExpectRefused(Fold{{6, 7}, extent}, {Floats({1, 1, 1})}, {"kernel_size", text});
      ExpectRefused(Fold{extent}, {Floats({1, 1, 1})}, {"output_size", text});
    }
    if (bad == 0) continue;
    for (const Sides sides : {Sides{bad}, {0, bad}, {0, 0, bad}, {0, 0, 0, bad}}) {
      ExpectEachRefuses({6, 7}, {2, 3}, {.padding = sides}, {"padding", text, "from 0 to"});
      ExpectRefused(Pad{sides, PadMode::kReflect}, {kImage}, {"cannot crop", text});
    }
  }
  ExpectEachRefuses({6, 7}, {1, 3}, {.dilation = {1, kHuge}, .rule = PaddingRule::kSame},
                    {"same padding", "width", "the limit"});
}

TEST(ShapeValidation, WindowedOpsNeedAnImageButNoSamples) {
  for (const auto& [op, operands] : {std::pair<Op, std::vector<TensorType>>{Unfold{}, {kImage}},
                                     {Pad{}, {kImage}},
                                     {Conv2d{}, {kImage, kWeight}}}) {
    std::vector<TensorType> types = operands;
    types[0] = Floats({6, 7});
    ExpectRefused(op, types, {"input.shape is [6, 7]", "[N, C, H, W]"});
    for (const int axis : {1, 2, 3}) {
      types[0] = kImage;
      types[0].shape[axis] = 0;
      ExpectRefused(op, types, {"input.shape", "at least 1"});
    }
    types[0] = Floats({0, 4, 6, 7});
    EXPECT_EQ(Build(op, types).batch(), 0);
  }
  EXPECT_EQ(Build(Activation{}, {Floats({3, 0})}), Floats({3, 0}));
}

TEST(ShapeValidation, SizesNeverWrap) {
  EXPECT_EQ(Floats({65536, 65536, 1, 1}).bytes(), int64_t{1} << 34);
  ExpectRefused(Unfold{{3, 3}, {.padding = {1, 1, 1, 1}}}, {Floats({298, 64, 112, 112})},
                {"2153152512 elements", "the limit is 1 GiB"});
  constexpr int64_t k32 = int64_t{1} << 32;
  for (const Shape& shape : {Shape{k32, k32}, {0, k32, k32}, {k32, 0, k32}, {INT64_MAX}}) {
    ExpectRefused(Activation{}, {Floats(shape)}, {"input.shape", "2^46"});
  }
  const Sides huge{kHuge, kHuge, kHuge, kHuge};
  ExpectRefused(Pad{huge}, {kImage}, {"output.shape", "2^46"});
  ExpectRefused(Conv2d{{{.padding = huge}}}, {kImage, kWeight}, {"output.shape", "2^46"});
  ExpectRefused(Unfold{{2, 3}, {.padding = huge}}, {kImage}, {"column count", "2^46"});
  ExpectRefused(Unfold{{kHuge, kHuge}, {.padding = huge}}, {kImage}, {"row count", "2^46"});
  ExpectRefused(Fold{{kHuge, kHuge}, {1, 1}, {.stride = {kHuge, kHuge}}}, {Floats({1, 1, 1})},
                {"output.shape", "2^46"});
  ExpectRefused(Activation{}, {Floats({2, -3})}, {"[2, -3]", "negative"});
}

TEST(Limits, EachIsAcceptedAndOneMoreIsRefused) {
  EXPECT_NO_THROW(Build(Activation{}, {Floats(Shape(8, 1))}));
  ExpectRefused(Activation{}, {Floats(Shape(9, 1))}, {"9 axes", "the limit is 8"});

  EXPECT_NO_THROW(Build(Clone{kUInt8}, {Floats({1 << 30})}));
  ExpectRefused(Clone{kUInt8}, {Floats({(1 << 30) + 1})}, {"the limit is 1 GiB"});

  const TensorType weight = Floats({1000, 1'000'000, 1, 1});
  EXPECT_NO_THROW(Build(Conv2d{}, {Floats({10'000, 1'000'000, 1, 1}), weight}));
  ExpectRefused(Conv2d{}, {Floats({10'001, 1'000'000, 1, 1}), weight}, {"multiply-adds", "1e+13"});

  GraphBuilder builder;
  ValueId value = builder.AddInput(kImage);
  for (int node = 0; node < 10'000; ++node) value = builder.AddNode(Activation{}, {value});
  EXPECT_TRUE(Refuses([&] { builder.AddNode(Activation{}, {value}); }, {"10000 nodes"}));
}

TEST(GraphValidation, OperandsAreCountedAndOfTheRightKind) {
  ExpectRefused(Conv2d{}, {kImage}, {"1 operands", "from 2 to 3"});
  ExpectRefused(Unfold{}, {kImage, kImage}, {"unfold has 2 operands"});
  GraphBuilder builder;
  const ValueId input = builder.AddInput(Floats({1, 1, 1, 1}));
  EXPECT_TRUE(Refuses([&] { builder.AddNode(Conv2d{}, {input, input}); }, {"1 must be a const"}));
}

TEST(Conv2dValidation, Shapes) {
  ExpectRefused(Conv2d{}, {kImage, Floats({6, 4, 2})}, {"weight.shape is [6, 4, 2]"});
  ExpectRefused(Conv2d{}, {kImage, Floats({0, 4, 2, 3})}, {"weight.shape", "at least 1"});
  ExpectRefused(Conv2d{}, {kImage, kWeight, Floats({4})}, {"bias.shape is [4]", "[6]"});
  ExpectRefused(Conv2d{}, {kImage, kWeight, Floats({6, 1})}, {"bias.shape is [6, 1]", "[6]"});
  for (const int64_t groups : {int64_t{0}, int64_t{-2}, int64_t{4}, INT64_MAX}) {
    ExpectRefused(Conv2d{{.groups = groups}}, {kImage, kWeight},
                  {"groups is " + std::to_string(groups), "6 output channels"});
  }
  ExpectRefused(Conv2d{{.groups = 2}}, {kImage, kWeight}, {"with 4 channels", "needs 8"});
  ExpectRefused(Conv2d{}, {Floats({1, 6, 7, 4}), kWeight}, {"needs 4", "H, W, C picture"});
  EXPECT_TRUE(Refuses(
      [] {
        Build(Conv2d{{{.padding = {1, 1, 1, 1}}}}, {Floats({1, 5, 6, 7}), kWeight},
              PadMode::kReflect);
      },
      {"input.shape is [1, 5, 6, 7]"}));
}

TEST(Conv2dValidation, DTypes) {
  ExpectRefused(Conv2d{}, {kImage.With(kFloat16), kWeight}, {"input.dtype is float16", "float32"});
  ExpectRefused(Conv2d{}, {kImage.With(kInt8), kWeight}, {"input.dtype is int8", "or uint8"});
  ExpectRefused(Conv2d{}, {kImage.With(kUInt8), kWeight.With(kInt8)}, {"weight.dtype is int8"});
  ExpectRefused(Conv2d{}, {kImage.With(kFloat16), kWeight.With(kFloat16), {kBFloat16, {6}}},
                {"bias.dtype is bfloat16", "float16, or float32"});
}

TEST(QuantizedConv2dValidation, DTypesAndZeroPoints) {
  const TensorType x = kImage.With(kUInt8);
  const TensorType w = kWeight.With(kInt8);
  ExpectRefused(QuantizedConv2d{}, {kImage, w}, {"input.dtype is float32", "int8 or uint8"});
  ExpectRefused(QuantizedConv2d{}, {x, kWeight.With(kInt32)}, {"weight.dtype is int32"});
  ExpectRefused(QuantizedConv2d{}, {x, w, Floats({6})}, {"bias.dtype is float32", "int32"});
  ExpectRefused(QuantizedConv2d{{}, -1}, {x, w}, {"x_zero_point is -1", "0 to 255"});
  ExpectRefused(QuantizedConv2d{{}, 256}, {x, w}, {"x_zero_point is 256"});
  ExpectRefused(QuantizedConv2d{{}, 0, {-129}}, {x, w}, {"w_zero_point is -129", "-128 to 127"});
  ExpectRefused(QuantizedConv2d{{}, 0, {0, 0, 0, 0, 0, 128}}, {x, w}, {"w_zero_point is 128"});
  ExpectRefused(QuantizedConv2d{{}, 0, {0, 0}}, {x, w}, {"w_zero_point has 2", "1, or 6"});
  ExpectRefused(QuantizedConv2d{{}, 0, {}}, {x, w}, {"w_zero_point has 0"});
}

TEST(QuantizedConv2dValidation, Requantization) {
  const auto expect_refused = [](const Requantization& to, const Phrases& phrases) {
    ExpectRefused(QuantizedConv2d{.requantization = to}, {kImage.With(kUInt8), kWeight.With(kInt8)},
                  phrases);
  };
  for (const float bad : {0.0F, -1.0F, NAN, INFINITY}) {
    expect_refused({.x_scale = bad}, {"x_scale is", "finite and above 0"});
    expect_refused({.w_scale = {1, 1, 1, 1, 1, bad}}, {"w_scale is"});
    expect_refused({.y_scale = bad}, {"y_scale is"});
  }
  expect_refused({1e30F, {1e30F}}, {"x_scale * w_scale / y_scale is inf"});
  expect_refused({1e-30F, {1e-30F}}, {"x_scale * w_scale / y_scale is 0"});
  expect_refused({.w_scale = {1, 1, 1}}, {"w_scale has 3", "1, or 6"});
  expect_refused({.y_zero_point = 128, .y_dtype = kInt8}, {"y_zero_point is 128"});
  expect_refused({.y_dtype = kInt32}, {"y_dtype is int32"});
}

TEST(QuantizedConv2dValidation, ASumThatCouldOverflow) {
  // (2^31 - 1) / (255 * 255), and the same over 128 * 128.
  for (const auto& [zero_point, most] : {std::pair{0, 33'025}, {128, 131'071}}) {
    const QuantizedConv2d op{{}, zero_point, {zero_point}};
    TensorType type{kUInt8, {1, most, 1, 1}};
    EXPECT_EQ(Build(op, {type, type}).dtype, kInt32);
    ++type.shape[1];
    ExpectRefused(op, {type, type}, {"could overflow int32", std::to_string(most)});
  }
}

TEST(MovementValidation, FoldPadAndClone) {
  const Fold fold{{3, 5}, {2, 3}};
  for (const Shape& shape : {Shape{1, 6, 7}, {1, 7, 6}, {1, 0, 6}, {1, 1, 6, 6}}) {
    ExpectRefused(fold, {Floats(shape)}, {"input.shape", "[N, C * 6, 6]", "2 x 3 positions"});
  }
  ExpectRefused(fold, {{kInt32, {1, 6, 6}}}, {"input.dtype is int32", "float32"});
  ExpectRefused(Pad{{-2, 0, -4, 0}}, {kImage}, {"crops", "height 0"});
  ExpectRefused(Pad{{0, -9, 0, 1}}, {kImage}, {"crops", "width -1"});
  ExpectRefused(Pad{{INT64_MIN}}, {kImage}, {"padding", "from -2147483647"});
  ExpectRefused(Pad{{1}, PadMode::kCircular, 5}, {kImage}, {"value is 5", "constant mode"});
  for (const double value : {256.0, -1.0, 0.5, kNaN, kInfinity}) {
    ExpectRefused(Pad{.value = value}, {kImage.With(kUInt8)}, {"value has", "from 0 to 255"});
  }
  ExpectRefused(Clone{kFloat32, kChannelsLast}, {Floats({6, 7})}, {"channels_last", "[6, 7]"});
}

TEST(ActivationValidation, NamesAndParameters) {
  struct Case {
    std::string_view name;
    std::vector<NamedParameter> parameters;
    std::string_view approximate;
    Phrases phrases;
  };
  for (const Case& bad : std::vector<Case>{
           {"ReLU", {}, "", {"\"ReLU\"", "one of abs, celu", "relu, relu6", "swish, tanh"}},
           {"", {}, "", {"name is \"\""}},
           {"a\r\n\xff", {}, "", {R"("a\r\n\xff")"}},
           {"relu", {{"alpha", 1}}, "", {"relu does not take alpha", "no parameters"}},
           {"relu6", {{"max_val", 1}}, "", {"relu6 does not take max_val"}},
           {"selu", {{"beta", 1}}, "", {"it takes alpha and gamma"}},
           {"gelu", {{"beta", 1}}, "", {"it takes approximate"}},
           {"tanh", {}, "none", {"tanh does not take approximate"}},
           {"gelu", {}, "fast", {"\"fast\"", "none or tanh"}},
           {"celu", {{"alpha", 0}}, "", {"alpha is 0", "other than 0"}},
           {"softplus", {{"beta", 0}}, "", {"beta is 0", "other than 0"}},
           {"elu", {{"alpha", INFINITY}}, "", {"alpha is inf", "finite"}},
           {"hardtanh", {{"min_val", NAN}}, "", {"min_val is nan"}}}) {
    EXPECT_TRUE(
        Refuses([&] { FindActivation(bad.name, bad.parameters, bad.approximate); }, bad.phrases));
  }
}

TEST(ActivationValidation, Operands) {
  const ActivationBackward backward{FindActivation("relu")};
  const TensorType bytes = kImage.With(kUInt8);
  ExpectRefused(Activation{}, {bytes}, {"input.dtype is uint8", "float32, float16 or bfloat16"});
  ExpectRefused(backward, {bytes, bytes}, {"input.dtype is uint8"});
  ExpectRefused(backward, {kWeight, kImage}, {"grad is float32 [6, 4, 2, 3]", "[2, 4, 6, 7]"});
  ExpectRefused(backward, {kImage.With(kFloat16), kImage}, {"grad is float16", "float32"});
  ExpectRefused(backward, {kImage.With(kChannelsLast), kImage},
                {"grad.memory_format is channels_last", "contiguous"});
  ExpectRefused(ActivationBackward{FindActivation("gelu"), true}, {kImage, kImage},
                {"from_output", "elu, exp, relu, sigmoid, sqrt and tanh"});
  ExpectRefused(ActivationBackward{{ActivationKind::kElu, -1}, true}, {kImage, kImage},
                {"alpha is -1", "from_output"});
}

TEST(Numbers, RoundTripExactlyOrAreRefusedByName) {
  for (const DType dtype : kDTypes) {
    const std::vector given = IsFloat(dtype) ? std::vector{0.1, -7e4, 1e-7, 1e39, kInfinity}
                                             : std::vector{Lowest(dtype), 1.0, Highest(dtype)};
    const Array expected = Row(given, dtype);
    const auto constant = MakeConstant(expected.type, NumbersToBytes("bias", given, dtype));
    EXPECT_EQ(constant->bytes, ToBytes(expected)) << Name(dtype);
    std::vector<double> numbers(given.size());
    BytesToNumbers(Value{constant->type, constant}.view(), numbers.data());
    EXPECT_EQ(numbers, expected.values) << Name(dtype);
  }
  EXPECT_TRUE(Refuses(
      [] {
        NumbersToBytes("bias", std::array{1.0, 0x1p31}, kInt32);
      },
      {"bias has 2147483648", "to 2147483647"}));
}

}  // namespace
}  // namespace convserve::testing
