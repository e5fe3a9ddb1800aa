#include "kernels/graph/algebra.h"
#include "kernels/graph/passes/editor.h"
#include "kernels/tensor/number.h"
#include "tests/support/match.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

using enum BinaryKind;

const TensorType kImage{kFloat32, {2, 3, 4, 3}};

using Pass = GraphPointer (*)(const Graph&);

// The oracle runs the graph before and after, so no back end is involved.
void ExpectSameResults(const Graph& before, const Graph& after, const std::vector<Array>& inputs) {
  const std::vector<Expected> expected = Interpret(before, inputs);
  const std::vector<Expected> got = Interpret(after, inputs);
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(Matches(got[i].array, expected[i]));
  // The server runs one optimised graph for every batch size.
  EXPECT_LE(after.reach, before.reach);
}

template <Pass kPass>
class PassTest : public ::testing::Test, protected Network {
 protected:
  GraphPointer Becomes(const std::vector<ValueId>& outputs, std::string_view outline) {
    const GraphPointer before = Live(outputs);
    SCOPED_TRACE(Outline(*before));
    GraphPointer after = kPass(*before);
    EXPECT_EQ(Outline(*after), outline);
    ExpectSameResults(*before, *after, inputs());
    return after;
  }

  void Stays(const std::vector<ValueId>& outputs) {
    const GraphPointer after = kPass(*Live(outputs));
    EXPECT_EQ(after->digest, Live(outputs)->digest)
        << Outline(*Live(outputs)) << " became " << Outline(*after);
  }

  // Without the nodes of a test's earlier cases.
  GraphPointer Live(const std::vector<ValueId>& outputs) const {
    return Editor(*Finish(outputs)).Finish();
  }

  ValueId Random(const Shape& shape) { return Constant(TensorType{kFloat32, shape}); }
  ValueId Relu(ValueId value) { return Activate("relu", value); }
  ValueId Flat(ValueId value) { return AddReshape(*this, value, {2, -1}); }

  // Past the kinks of hardswish.
  const ValueId x = Input(Filled(kImage, {-7, -3, -1.5, -0.25, 0, 0.5, 2, 3, 4.5, 8, 1}));
  const ValueId y = Input(kImage);
};

class RecogniseTest : public PassTest<RecogniseActivations> {
 protected:
  ValueId Ramp(ValueId value, double shift = 3) {
    return Activate("relu6", Add(value, Scalar(shift)));
  }
  ValueId Over(ValueId a, ValueId b) { return AddBinary(*this, kDivide, a, b); }
};

TEST_F(RecogniseTest, GeluInAnyOrderAndWithAnySteepness) {
  const auto ramp = [&](double root) {
    return Add(Applied(*this, ElementwiseKind::kErf, {Over(x, Scalar(root))}), Scalar(1));
  };
  Becomes({Multiply(Multiply(x, ramp(1.4142135)), Scalar(0.5))}, "Activation");
  Becomes({Multiply(ramp(1.4142135), Multiply(Scalar(0.5), x))}, "Activation");
  Becomes({Multiply(x, Activate("sigmoid", Multiply(x, Scalar(1.702))))}, "Activation");
  Stays({Multiply(Multiply(x, ramp(1.414)), Scalar(0.5))});
  Stays({Multiply(Multiply(y, ramp(1.4142135)), Scalar(0.5))});
}

TEST_F(RecogniseTest, LayerNormThatIsSpelledOut) {
  const auto spelled = [&](int64_t axis) {
    const ValueId offsets =
        AddBinary(*this, kSubtract, y, AddNode(Reduce{ReduceKind::kMean, 3}, {y}));
    const ValueId variance = AddNode(Reduce{ReduceKind::kMean, axis}, {Multiply(offsets, offsets)});
    return Over(offsets, Applied(*this, ElementwiseKind::kSqrt, {Add(variance, Scalar(0.01))}));
  };
  Becomes({spelled(3)}, "Normalize");
  Stays({spelled(2)});
}

TEST_F(RecogniseTest, EachSpelling) {
  for (const ValueId gate : {Activate("sigmoid", x), Activate("hardsigmoid", x),
                             Activate("tanh", Activate("softplus", x)), Over(Ramp(x), Scalar(6)),
                             Multiply(Scalar(1.0 / 6), Ramp(x))}) {
    Becomes({Multiply(x, gate)}, "Activation");
  }
  Becomes({Multiply(Activate("sigmoid", x), x)}, "Activation");
  Becomes({Over(Multiply(x, Ramp(x)), Scalar(6))}, "Activation");
  Becomes({Multiply(Multiply(Ramp(x), x), Scalar(1.0 / 6))}, "Activation");
}

TEST_F(RecogniseTest, LeavesNearMisses) {
  Stays({Multiply(x, Activate("sigmoid", y))});
  Stays({Add(x, Activate("sigmoid", x))});
  Stays({Multiply(x, Activate("tanh", x))});
  Stays({Multiply(x, AddNode(Activation{{ActivationKind::kHardsigmoid, 0.2F, 0.5F}}, {x}))});
  Stays({Multiply(x, Over(Ramp(x, 2), Scalar(6)))});
  Stays({Multiply(x, Over(Ramp(x), Scalar(5)))});
  Stays({Multiply(x, Over(Scalar(6), Ramp(x)))});
  Stays({Multiply(x, Ramp(x))});
  Stays({Over(Multiply(x, Activate("sigmoid", y)), Scalar(6))});
  Stays({Multiply(x, Over(Ramp(x), Constant(Filled({kFloat32, {3}}, {6, 6, 7}))))});
  Stays({Multiply(x, Over(Ramp(x), Constant(Filled({kFloat32, {1, 1, 1, 1, 1}}, {6}))))});
  const ValueId gate = Activate("sigmoid", x);
  Stays({Multiply(x, gate), gate});
}

using FoldTest = PassTest<FoldIntoWeights>;

TEST_F(FoldTest, BatchNormAndConstantsForEachChannel) {
  for (const bool bias : {false, true}) {
    Becomes({BatchNorm(Conv(x, 5, 3, bias))}, "Conv2d");
    for (const Shape& shape : {Shape{}, {1}, {5, 1, 1}, {1, 5, 1, 1}}) {
      Becomes({Add(Random(shape), Multiply(Conv(x, 5, 3, bias), Random(shape)))}, "Conv2d");
    }
  }
  const ValueId depthwise = Constant(TensorType{kFloat32, {6, 1, 2, 2}, kChannelsLast});
  Becomes({BatchNorm(BatchNorm(AddNode(Conv2d{{.groups = 3}}, {x, depthwise})))}, "Conv2d");
}

TEST_F(FoldTest, ASharedWeightKeepsItsValueForItsOtherReaders) {
  const ValueId weight = Random({3, 3, 1, 1});
  Becomes({AddNode(Conv2d{}, {BatchNorm(AddNode(Conv2d{}, {x, weight})), weight})},
          "Conv2d Conv2d");
}

TEST_F(FoldTest, LeavesWhatIsNotAScalingOfOneConvolution) {
  // As many as the channels, but along the width, the samples or a new axis.
  Stays({Add(Conv(x, 3), Random({3}))});
  Stays({Multiply(Conv(x, 2), Random({2, 1, 1, 1}))});
  Stays({Add(Conv(x, 1), Random({3, 1, 1}))});
  Stays({Add(Conv(x, 3), Random({1, 1, 3, 1, 1}))});
  Stays({AddBinary(*this, kSubtract, Scalar(1), Conv(x, 3))});
  Stays({Add(Conv(x, 3), y)});
  Stays({BatchNorm(Relu(Conv(x, 3)))});
  Stays({BatchNorm(AddNode(Conv2d{{}, FindActivation("relu")}, {x, Random({3, 3, 1, 1})}))});
  Stays({AddNode(Affine{FindActivation("relu")}, {Conv(x, 3), Random({3}), Random({3})})});
  const ValueId shared = Conv(x, 3);
  Stays({BatchNorm(shared), shared});
}

TEST_F(FoldTest, LeavesWhatTheDTypeCannotHold) {
  const ValueId half = Input(TensorType{kFloat16, {2, 1, 1, 1}});
  const auto scaled = [&](double weight, double bias, double scale) {
    const ValueId conv = AddNode(Conv2d{}, {half, Constant(Row({weight}, kFloat16)),
                                            Constant(Filled({kFloat16, {1}}, {bias}))});
    return Multiply(conv, Constant(Row({scale}, kFloat16)));
  };
  Becomes({scaled(2, 0, 1024)}, "Conv2d");
  Stays({scaled(300, 0, 300)});
  Stays({scaled(0x1p-10, 0, 0x1p-10)});
  Stays({scaled(1, 0, kInfinity)});
}

TEST(FoldIntoWeights, KeepsTheBiasInFloat32) {
  Network net;
  const ValueId conv = net.AddNode(
      Conv2d{}, {net.AddInput({kBFloat16, {1, 1, 1, 1}}), net.Constant(Row({1}, kBFloat16)),
                 net.Constant(Filled({kBFloat16, {1}}, {256}))});
  const GraphPointer graph =
      FoldIntoWeights(*net.Finish({net.Add(conv, net.Constant(Row({1}, kBFloat16)))}));
  ASSERT_EQ(Outline(*graph), "Conv2d");
  EXPECT_EQ(ToNumbers(graph->values[graph->nodes[0].operands[2]].view()), std::vector{257.0});
}

TEST(FoldIntoWeights, KeepsASixteenBitBiasWhereThatLosesNoMoreThanTheWeights) {
  const auto folded_dtype = [](DType given, double bias, BinaryKind kind, double operand) {
    Network net;
    const ValueId conv = net.AddNode(
        Conv2d{}, {net.AddInput({kFloat16, {1, 1, 1, 1}}), net.Constant(Row({1}, kFloat16)),
                   net.Constant(Filled({given, {1}}, {bias}))});
    const GraphPointer graph = FoldIntoWeights(
        *net.Finish({net.AddNode(Binary{kind}, {conv, net.Constant(Row({operand}, kFloat16))})}));
    EXPECT_EQ(Outline(*graph), "Conv2d");
    return graph->values[graph->nodes[0].operands[2]].type.dtype;
  };
  EXPECT_EQ(folded_dtype(kFloat16, 2, kAdd, 1), kFloat16);
  EXPECT_EQ(folded_dtype(kFloat16, 1025, kMultiply, 3), kFloat16);
  EXPECT_EQ(folded_dtype(kFloat32, 1025, kMultiply, 3), kFloat32);
  EXPECT_EQ(folded_dtype(kFloat16, 300, kMultiply, 300), kFloat32);
}

TEST(FoldIntoWeights, MakesFewCopiesHoweverManyNodesShareAWeight) {
  for (const BinaryKind kind : {kAdd, kMultiply}) {
    Network net;
    const ValueId x = net.AddInput({kFloat32, {1, 1, 1, 1}});
    const ValueId weight = net.Constant(Filled({kFloat32, {1 << 16, 1, 1, 1}}, {1}));
    std::vector<ValueId> outputs(50);
    for (ValueId& output : outputs)
      output = AddBinary(net, kind, net.AddNode(Conv2d{}, {x, weight}), net.Scalar(2));
    EXPECT_LT(FoldIntoWeights(*net.Finish(outputs))->ConstantBytes(), 2 << 20);
  }
}

TEST(FoldIntoWeights, MakesNothingAsLargeAsAnIntermediatesChannels) {
  Network net;
  ValueId x = net.Input(Row({1}));
  for (int i = 0; i < 40; ++i) x = AddConcat(net, {x, x}, 1);
  x = AddReshape(net, net.Add(x, net.Scalar(1)), {1, 1, 1 << 20, -1});
  const auto graph = net.Finish({AddGlobalPool(net, PoolKind::kMax, x)});
  EXPECT_EQ(FoldIntoWeights(*graph)->nodes.size(), graph->nodes.size());
}

class LayoutTest : public PassTest<KeepChannelsLast> {
 protected:
  // Of each node's output: C for contiguous, L for channels-last.
  static std::string Formats(const GraphPointer& graph) {
    std::string letters;
    for (const Node& node : graph->nodes)
      letters += graph->values[node.output].type.format == kContiguous ? 'C' : 'L';
    return letters;
  }
};

TEST_F(LayoutTest, ChangesOnlyAtTheEdges) {
  const ValueId pooled = AddNode(Pool{.kernel = {2, 2}}, {Relu(Conv(x, 4))});
  const ValueId joined = AddConcat(*this, {pooled, Add(BatchNorm(pooled), Random({4, 1, 1}))}, 1);
  const ValueId last = Conv(AddNode(Resize{{5, 5}}, {joined}), 2);
  EXPECT_EQ(Formats(Becomes({last}, "Conv2d Activation Pool Affine Binary Concat Resize Conv2d")),
            "LLLLLLLC");
}

TEST_F(LayoutTest, OutputsKeepTheirFormat) {
  const ValueId inner = Conv(x, 4);
  EXPECT_EQ(Formats(Becomes({Relu(inner), inner}, "Conv2d Activation Clone Clone")), "LLCC");
}

TEST_F(LayoutTest, AReshapeGetsItsOrderBackOnce) {
  const ValueId conv = Conv(x, 4);
  Becomes({Flat(conv), Flat(conv)}, "Conv2d Clone Reshape Reshape");
}

TEST_F(LayoutTest, OnePixelIsInOrderAlready) {
  Becomes({Flat(AddGlobalPool(*this, PoolKind::kAverage, Conv(x, 4)))}, "Conv2d Pool Reshape");
}

TEST_F(LayoutTest, OperandsThatMustAgreeAreBroughtTogether) {
  const ValueId conv = Conv(x, 3);
  Becomes({AddConcat(*this, {conv, y}, 1),
           AddNode(ActivationBackward{FindActivation("relu")}, {y, conv})},
          "Conv2d Clone Concat ActivationBackward Clone Clone");
}

TEST_F(LayoutTest, DropsRoundTripsAndLeavesGraphsWithoutConvolutions) {
  const ValueId there = InFormat(*this, Relu(x), kChannelsLast);
  EXPECT_EQ(Formats(Becomes({Add(InFormat(*this, there, kContiguous), y)}, "Activation Binary")),
            "CC");
}

using FuseTest = PassTest<Fuse>;

TEST_F(FuseTest, ResidualsOnEitherSideAndActivations) {
  Becomes({Relu(Conv(x, 4))}, "Conv2d+");
  Becomes({Activate("gelu", BatchNorm(x))}, "Affine+");
  Becomes({Add(Conv(x, 3, 3, false), y)}, "ResidualConv2d");
  Becomes({Relu(Add(x, Conv(x, 3)))}, "ResidualConv2d+");
  Becomes({Activate("tanh", Relu(Conv(x, 4)))}, "Conv2d+ Activation");
  const ValueId early = Conv(x, 3);
  Becomes({Relu(Add(early, Relu(Conv(y, 3))))}, "Conv2d+ ResidualConv2d+");
  Becomes({Add(Relu(Conv(x, 3)), y)}, "Conv2d+ Binary");
}

TEST_F(FuseTest, LeavesSumsThatAreReadAgainOrBroadcast) {
  const ValueId shared = Conv(x, 3);
  Stays({Relu(shared), Add(shared, y)});
  const ValueId twice = Conv(x, 3);
  Stays({Add(twice, twice)});
  const ValueId output = Conv(x, 3);
  Stays({Relu(output), output});
  Stays({Multiply(Conv(x, 3), y)});
  Stays({Add(Conv(x, 1), y)});
  Stays({Add(Conv(x, 3), AddGlobalPool(*this, PoolKind::kMax, y))});
  Stays({Add(Conv(x, 3), InFormat(*this, y, kChannelsLast))});
  Stays({Add(Conv(x, 3), Constant(kImage))});
}

using OptimiseTest = PassTest<Optimise>;

TEST_F(OptimiseTest, ABlockOfResNetAndOneOfEfficientNet) {
  const auto swish = [&](ValueId value) { return Multiply(value, Activate("sigmoid", value)); };
  const ValueId stem = Relu(BatchNorm(Conv(x, 4, 3, false)));
  const ValueId block = Relu(Add(BatchNorm(Conv(Relu(BatchNorm(Conv(stem, 4, 3))), 4, 3)), stem));
  const ValueId wide = swish(BatchNorm(Conv(block, 8)));
  const ValueId gate = Activate("sigmoid", Conv(AddGlobalPool(*this, PoolKind::kAverage, wide), 8));
  const ValueId pooled = AddGlobalPool(*this, PoolKind::kAverage, Multiply(wide, gate));
  Becomes({AddLinear(*this, {Flat(pooled), Random({5, 8})})},
          "Conv2d+ Conv2d+ ResidualConv2d+ Conv2d+ Pool Conv2d+ Binary Pool Reshape Reshape Conv2d "
          "Reshape");
}

TEST_F(OptimiseTest, DropsWhatNoOutputNeeds) {
  AddSoftmax(*this, Conv(x, 4), 0);
  const auto graph = Optimise(*Finish({Relu(x)}));
  EXPECT_EQ(Outline(*graph), "Activation");
  EXPECT_EQ(graph->ConstantBytes(), 0);
  EXPECT_EQ(graph->inputs.size(), 2);
  EXPECT_EQ(graph->reach, Reach::kElement);
}

TEST(Optimise, TakesAGraphAtTheLimitOfNodesThoughItAddsSome) {
  Network net;
  ValueId x = net.Conv(net.Input(kImage), 2);
  for (size_t i = 1; i < kMaxNodes; ++i) x = AddSoftmax(net, x, 1);
  EXPECT_EQ(Optimise(*net.Finish({x}))->nodes.size(), kMaxNodes + 1);
}

TEST(Passes, EachKeepsTheResultsOfRandomGraphsOptimisedOrNot) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const auto [net, graph] = RandomNetwork(seed, 1 + static_cast<int64_t>(seed % 2), true);
    SCOPED_TRACE(std::to_string(seed) + ": " + Outline(*graph));
    for (const Pass pass : {RecogniseActivations, FoldIntoWeights, KeepChannelsLast, Fuse}) {
      ExpectSameResults(*graph, *pass(*graph), net.inputs());
    }
    ExpectSameResults(*graph, *Optimise(*Fuse(*graph)), net.inputs());
  }
}

}  // namespace
}  // namespace convserve::testing
