// What GraphBuilder works out: how rows can be cut, constants, and the refusals of the layers.

#include <functional>

#include "kernels/cpu/folder.h"
#include "tests/support/match.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

using enum Reach;

TensorType Floats(Shape shape, Format format = kContiguous) {
  return {kFloat32, std::move(shape), format};
}

const TensorType kImage = Floats({1, 3, 4, 5});

using Layer = std::function<ValueId(Network&, ValueId)>;

Reach ReachOf(const TensorType& input, const Layer& layer) {
  Network net;
  return net.Finish({layer(net, net.Input(input))})->reach;
}

Layer Plus(const TensorType& other, bool constant) {
  return [=](Network& net, ValueId x) {
    return net.Add(x, constant ? net.Constant(other) : net.Input(other));
  };
}

Layer To(const Shape& shape) {
  return [=](Network& net, ValueId x) { return AddReshape(net, x, shape); };
}

Layer Apply(const Op& op, size_t operands = 1) {
  return [=](Network& net, ValueId x) { return net.AddNode(op, std::vector(operands, x)); };
}

TEST(Rows, OfBroadcasting) {
  struct Case {
    TensorType input;
    TensorType other;
    Reach with_input;
    Reach with_constant;
  };
  for (const auto& [input, other, with_input, with_constant] :
       std::vector<Case>{{kImage, kImage, kElement, kSample},
                         {kImage, kImage.With(kChannelsLast), kSample, kSample},
                         {kImage, Floats({}), kWholeBatch, kElement},
                         {kImage, Floats({1, 1, 1, 1}), kSample, kElement},
                         {kImage, Floats({3, 1, 1}), kWholeBatch, kSample},
                         {kImage, Floats({1, 4, 5}), kWholeBatch, kSample},
                         {kImage, Floats({2, 1, 1, 1}), kWholeBatch, kWholeBatch},
                         {kImage, Floats({1, 1, 1, 1, 1}), kWholeBatch, kWholeBatch},
                         {Floats({2, 3}), Floats({2, 3}), kElement, kWholeBatch},
                         {Floats({2, 3}), Floats({2, 1}), kSample, kWholeBatch},
                         {Floats({2, 3}), Floats({1, 3}), kWholeBatch, kSample},
                         {Floats({3, 3}), Floats({3}), kWholeBatch, kSample},
                         {Floats({3}), Floats({3}), kElement, kWholeBatch},
                         {Floats({}), Floats({}), kElement, kElement},
                         {Floats({}), Floats({3}), kWholeBatch, kWholeBatch}}) {
    SCOPED_TRACE(Describe(input) + " and " + Describe(other));
    EXPECT_EQ(ReachOf(input, Plus(other, false)), with_input);
    EXPECT_EQ(ReachOf(input, Plus(other, true)), with_constant);
  }
}

TEST(Rows, OfOpsAlongAnAxisWhateverTheBatch) {
  for (const int64_t samples : {1, 3}) {
    const TensorType image = Floats({samples, 3, 4, 5});
    for (int64_t axis = 0; axis < 4; ++axis) {
      EXPECT_EQ(ReachOf(image, Apply(Softmax{axis})), axis == 0 ? kWholeBatch : kSample);
      EXPECT_EQ(ReachOf(image, Apply(Concat{axis}, 2)), axis == 0 ? kWholeBatch : kSample);
    }
    EXPECT_EQ(ReachOf(image, To({samples, -1})), kSample);
    EXPECT_EQ(ReachOf(image, To({-1, 5, 12})), kSample);
    EXPECT_EQ(ReachOf(image, To({-1, 20})), kSample);
    EXPECT_EQ(ReachOf(image, To({-1})), kSample);
    EXPECT_EQ(ReachOf(Floats({2 * samples, 3}), To({-1, 2})), kWholeBatch);
    EXPECT_EQ(ReachOf(image,
                      [&](Network& net, ValueId x) {
                        return AddConcat(net, {x, net.Constant(image)}, 1);
                      }),
              kWholeBatch);
    EXPECT_EQ(ReachOf(image,
                      [&](Network& net, ValueId x) {
                        return net.AddNode(ActivationBackward{}, {net.Constant(image), x});
                      }),
              kWholeBatch);
  }
  EXPECT_EQ(ReachOf(Floats({1, 1}), To({})), kWholeBatch);
}

TEST(Rows, OfLinearAreNotItsFeatures) {
  const Layer linear = [](Network& net, ValueId x) {
    return AddLinear(net, {x, net.Constant(Floats({4, 4}))});
  };
  EXPECT_EQ(ReachOf(Floats({4}), linear), kWholeBatch);
  EXPECT_EQ(ReachOf(Floats({4, 4}), linear), kSample);
  EXPECT_EQ(ReachOf(Floats({1, 3, 4}), linear), kSample);
}

TEST(Rows, MustAgreeBetweenInputsThatNeverMeetAndExcludeConstantOutputs) {
  for (const auto& [other, reach] : {std::pair{Floats({2, 3}), kElement},
                                     {Floats({2, 4}), kSample},
                                     {Floats({3, 2}), kWholeBatch},
                                     {Floats({}), kWholeBatch}}) {
    Network net;
    const ValueId x = net.Activate("relu", net.Input(Floats({2, 3})));
    EXPECT_EQ(net.Finish({x, net.Scalar(1)})->reach, kWholeBatch);
    EXPECT_EQ(net.Finish({x, net.Activate("relu", net.Input(other))})->reach, reach);
  }
}

TEST(Rows, OfRandomGraphsDoNotChangeTheDigest) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const auto one = RandomNetwork(seed, 1).graph;
    EXPECT_EQ(one->digest, RandomNetwork(seed, 3).graph->digest) << seed << ": " << Outline(*one);
  }
}

TEST(Folding, NodesOfConstantsBecomeConstantsWithTheOraclesValues) {
  Random random(1);
  for (const Op& example : OneOfEachOp()) {
    for (int i = 0; i < 5; ++i) {
      const Call call = RandomCall(example, 2, random);
      Network net(1, cpu::MakeFolder(1 << 24));
      std::vector<ValueId> operands;
      operands.reserve(call.operands.size());
      for (const Array& operand : call.operands) operands.push_back(net.Constant(operand));
      const Value result = net.value(AddLowered(net, call.op, call.mode, operands));
      ASSERT_TRUE(result.constant) << Describe(call);
      EXPECT_TRUE(Matches(FromBytes(result.type, result.view().data), Oracle(call)))
          << Describe(call);
    }
  }
}

TEST(Folding, AComputedWeightIsAConstantAndLeavesSamplesIndependent) {
  Network net(1, cpu::MakeFolder(1 << 20));
  const ValueId weight = net.Multiply(net.Constant(Floats({2, 3, 1, 1})), net.Scalar(2));
  const auto graph = net.Finish({net.AddNode(Conv2d{}, {net.Input(kImage), weight})});
  EXPECT_EQ(Outline(*graph), "Conv2d");
  EXPECT_EQ(graph->reach, kSample);
}

TEST(Folding, AReshapedConstantIsNotCopied) {
  Network net(1, cpu::MakeFolder(0));
  const ValueId constant = net.Constant(kImage);
  const Value flat = net.value(AddReshape(net, constant, {-1}));
  EXPECT_EQ(flat.constant, net.value(constant).constant);
  EXPECT_EQ(flat.type, Floats({60}));
}

TEST(Folding, IsLimitedInBytesAndInWork) {
  Network net(1, cpu::MakeFolder(2 * kImage.bytes() + 4096));
  const ValueId constant = net.Constant(kImage);
  EXPECT_TRUE(Refuses(
      [&] {
        for (int i = 0; i < 20; ++i) net.Activate("relu", constant);
      },
      {"only constants", "as an input"}));

  // These have no bytes, so they must be refused unread.
  const TensorType vast = Floats({1, 1, 1 << 15, 1 << 15});
  for (const Op& op : {Op(Resize{}), Op(Pool{.kernel = {1 << 15, 1 << 15}})}) {
    GraphBuilder builder(cpu::MakeFolder(1 << 20));
    const ValueId operand = builder.AddConstant(std::make_shared<Constant>(Constant{vast}));
    EXPECT_TRUE(Refuses([&] { builder.AddNode(op, {operand}); }, {"multiply-adds", "1e+09"}));
  }
}

TEST(Folding, BatchNormsThatShareStatisticsCannotMakeConstantsWithoutEnd) {
  Network net;
  const ValueId ones = net.Constant(Filled(Floats({1 << 17}), {1}));
  const std::vector operands = {net.AddInput(Floats({1, 1 << 17})), ones, ones, ones, ones};
  for (int i = 0; i < 16; ++i) AddBatchNorm(net, operands, 0);
  EXPECT_TRUE(Refuses([&] { AddBatchNorm(net, operands, 0); }, {"16 MiB"}));
}

void ExpectRefused(const TensorType& input, const Layer& layer,
                   const std::vector<std::string_view>& phrases) {
  EXPECT_TRUE(Refuses([&] { ReachOf(input, layer); }, phrases));
}

TEST(LayerValidation, ShapesAndDTypes) {
  ExpectRefused(kImage, Plus(Floats({3}), true), {"[1, 3, 4, 5]", "[3]", "broadcast"});
  ExpectRefused(kImage, Plus(kImage.With(kFloat16), false), {"float32", "float16"});
  ExpectRefused(kImage.With(kInt32), Plus(kImage.With(kInt32), false),
                {"int32", "expected float32"});
  for (const Op& op : {Op(Resize{}), Op(Softmax{})}) {
    ExpectRefused(kImage.With(kUInt8), Apply(op), {"input.dtype is uint8"});
    ExpectRefused(Floats({3}), Apply(op), {"[3]"});
  }
  ExpectRefused(kImage, Apply(Concat{4}, 2), {"axis is 4", "4 axes"});
  ExpectRefused(kImage, [](Network& net, ValueId x) { return AddSoftmax(net, x, -5); },
                {"axis is -5"});
  ExpectRefused(kImage,
                [](Network& net, ValueId x) {
                  return AddConcat(net, {x, net.Input(Floats({1, 3, 4}))}, 1);
                },
                {"[1, 3, 4]", "axis 1"});
  ExpectRefused(kImage, Apply(Concat{}, 1025), {"1025", "1024"});
  ExpectRefused(kImage, To({7, -1}), {"[7, -1]", "60 elements"});
  ExpectRefused(kImage, To({-1, -1}), {"[-1, -1]", "one"});
  ExpectRefused(kImage, To({-2, -1}), {"[-2, -1]"});
}

TEST(LayerValidation, WindowsAndSizes) {
  ExpectRefused(kImage, Apply(Pool{.kernel = {5, 1}}), {"kernel exceeds", "height"});
  ExpectRefused(kImage, Apply(Pool{.kernel = {2, 2}, .window = {.padding = {.right = 2}}}),
                {"padding is 2"});
  ExpectRefused(kImage, Apply(Pool{.window = {.stride = {0, 1}}, .ceil_mode = true}), {"stride"});
  ExpectRefused(kImage, Apply(Resize{{0, 3}}), {"size is (0, 3)"});
  ExpectRefused(kImage, Apply(Resize{{kMaxWindowValue, kMaxWindowValue}}), {"limit"});
  for (const double scale : {0.1, -1.0, 1e10, kNaN, kInfinity}) {
    EXPECT_TRUE(Refuses([&] { ScaledSize(5, scale); }, {"a scale of", "5 pixels"}));
  }
}

TEST(LayerValidation, LinearAndBatchNorm) {
  ExpectRefused(kImage,
                [](Network& net, ValueId x) {
                  return AddLinear(net, {x, net.Constant(Floats({5, 2}))});
                },
                {"[5, 2]", "[M, K]"});
  const auto norm = [](int64_t channels, double variance, double epsilon) {
    return [=](Network& net, ValueId x) {
      const ValueId each = net.Constant(Filled(Floats({channels}), {variance}));
      return AddBatchNorm(net, {x, each, each, each, each}, epsilon);
    };
  };
  ExpectRefused(kImage, norm(4, 1, 0), {"running_mean", "[4]", "[3]"});
  ExpectRefused(kImage, norm(3, 1, -1), {"eps is -1"});
  ExpectRefused(kImage, norm(3, -2, 1), {"running_var", "-2", "channel 0"});
  ExpectRefused(kImage, norm(3, 0, 0), {"running_var", "above 0"});
}

}  // namespace
}  // namespace convserve::testing
