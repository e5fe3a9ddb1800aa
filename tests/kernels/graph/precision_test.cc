#include "tests/support/match.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using enum DType;

const TensorType kImage{kFloat32, {2, 3, 4, 5}};

TEST(Precision, ExactChangesNothing) {
  Network net;
  const GraphPointer graph = net.Finish({net.Conv(net.Input(kImage), 4)});
  EXPECT_EQ(WithPrecision(*graph, Precision::kExact)->digest, graph->digest);
}

TEST(Precision, FastRelaxesEveryConvolution) {
  Network net;
  const ValueId x = net.Conv(net.Input(kImage), 3);
  const GraphPointer graph =
      WithPrecision(*Optimise(*net.Finish({net.Add(net.Conv(x, 3), x)})), Precision::kFast);
  ASSERT_EQ(Outline(*graph), "Conv2d ResidualConv2d Clone");
  for (const Conv2d& op :
       {std::get<Conv2d>(graph->nodes[0].op), std::get<ResidualConv2d>(graph->nodes[1].op).conv}) {
    EXPECT_TRUE(op.tf32 && op.relaxed);
  }
}

TEST(Precision, FastNarrowsABiasOnlyIfItFits) {
  for (const auto& [bias, dtype] : {std::pair{0.1, kFloat16}, {1e5, kFloat32}}) {
    Network net;
    const ValueId y = net.AddNode(Conv2d{}, {net.Input(kImage.With(kFloat16)),
                                             net.Constant(TensorType{kFloat16, {2, 3, 1, 1}}),
                                             net.Constant(Filled({kFloat32, {2}}, {bias}))});
    const GraphPointer graph = WithPrecision(*net.Finish({y}), Precision::kFast);
    EXPECT_EQ(graph->values[graph->nodes[0].operands[2]].type.dtype, dtype);
  }
}

TEST(Precision, Float16KeepsTheEdgesAndRoughlyTheAnswers) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const RandomNetwork random(seed, 2);
    const GraphPointer exact = Optimise(*random.graph);
    const GraphPointer half = WithPrecision(*exact, Precision::kFloat16);
    SCOPED_TRACE(Outline(*half));
    EXPECT_LE(half->reach, exact->reach);
    for (const Node& node : half->nodes) {
      const bool is_output = std::ranges::count(half->outputs, node.output) > 0;
      EXPECT_EQ(half->values[node.output].type.dtype, is_output ? kFloat32 : kFloat16);
    }
    std::vector<Expected> expected = Interpret(*exact, random.network.inputs());
    const std::vector<Expected> got = Interpret(*half, random.network.inputs());
    for (size_t i = 0; i < got.size(); ++i) {
      for (double& bound : expected[i].bounds) bound *= 200;  // 2e-2 of the largest
      EXPECT_TRUE(Matches(got[i].array, expected[i]));
    }
  }
}

TEST(Precision, Float16RefusesAConstantThatItCannotHoldByItsNode) {
  Network net;
  const ValueId x = net.Input(kImage);
  net.SetLabel(std::make_shared<std::string>("the mask"));
  const GraphPointer graph = Optimise(*net.Finish({net.Add(x, net.Scalar(-1e9))}));
  EXPECT_TRUE(Refuses([&] { WithPrecision(*graph, Precision::kFloat16); },
                      {"the mask", "too large for float16"}));
}

}  // namespace
}  // namespace convserve::testing
