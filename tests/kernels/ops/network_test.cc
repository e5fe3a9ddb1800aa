// Graphs of many nodes. Each step finds its output poisoned, so memory that is reused too soon
// shows.

#include "tests/support/network.h"

#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

const TensorType kImage{kFloat32, {2, 8, 3, 5}};

class NetworkTest : public OpTest {
 protected:
  // Runs `graph` once for all the calls. Each must get what its own graph gives for its own inputs.
  void ExpectInOneBatch(const Graph& graph,
                        const std::vector<std::pair<GraphPointer, std::vector<Array>>>& calls) {
    SCOPED_TRACE(Outline(graph));
    std::vector<Request> requests;
    std::vector<Piece> pieces;
    requests.reserve(calls.size());
    pieces.reserve(calls.size());
    for (const auto& [own, inputs] : calls) {
      pieces.push_back(requests.emplace_back(own, inputs).Rows(0, graph.RowsOf(inputs[0].type)));
    }
    runner.Run(graph, pieces);
    for (size_t k = 0; k < calls.size(); ++k) {
      for (size_t i = 0; const Expected& expected : Interpret(*calls[k].first, calls[k].second)) {
        EXPECT_TRUE(Matches(requests[k].Output(i), expected)) << "call " << k << ", output " << i;
        ++i;
      }
    }
  }

  // As built, and optimised.
  void ExpectOracle(const Network& net, const GraphPointer& graph) {
    for (const auto& form : {graph, Optimise(*graph)})
      ExpectInOneBatch(*form, {{graph, net.inputs()}});
  }

  uint64_t NextSeed() { return random.Int(0, 1'000'000); }
};

TEST_F(NetworkTest, SeveralInputsAndOutputsOfTheirOwnShapes) {
  Network net;
  const ValueId image = net.Input(kImage);
  const ValueId gate = net.Input(TensorType{kFloat32, {2, 8, 1, 1}});
  const ValueId apart = net.Input(TensorType{kFloat32, {2, 7}});
  const ValueId inner = net.Conv(image, 8, 3);
  const ValueId last = AddGlobalPool(net, PoolKind::kMax, net.Multiply(inner, gate));
  ExpectOracle(net, net.Finish({last, AddSoftmax(net, apart, -1), inner}));
}

TEST_F(NetworkTest, AnOutputMayBeAnInputAConstantOrARepeat) {
  for (const Format format : kFormats) {
    Network net;
    const ValueId x = net.Input(kImage.With(format));
    const ValueId constant = net.Constant(TensorType{kFloat32, {1, 8, 3, 5}, format});
    const ValueId y = net.Add(net.Conv(x, 8), constant);
    for (const std::vector<ValueId>& outputs :
         {std::vector{x}, {constant}, {y, y}, {x, y, x, constant, y}}) {
      ExpectOracle(net, net.Finish(outputs));
    }
  }
}

TEST_F(NetworkTest, AReshapedValueLivesAsLongAsAnyOfItsNames) {
  Network net;
  const ValueId x = net.Input(kImage);
  const ValueId early = net.Activate("tanh", x);
  const ValueId alias = AddReshape(net, AddReshape(net, early, {2, -1}), {2, 8, 15});
  ValueId busy = AddReshape(net, x, {2, 8, 15});
  for (int i = 0; i < 4; ++i) busy = AddSoftmax(net, busy, 1 + i % 2);
  const ValueId late = net.Add(alias, busy);
  ExpectOracle(net, net.Finish({late}));
  const ValueId of_output = net.Activate("relu", AddReshape(net, late, {2, -1}));
  ExpectOracle(net, net.Finish({late, alias, of_output, early}));
}

TEST_F(NetworkTest, AnOperandMayBeReadTwiceByOneStep) {
  Network net;
  const ValueId x = net.Input(kImage.With(kChannelsLast));
  const ValueId block = net.Activate("relu", net.Add(net.Conv(x, 8, 3), x));
  const auto graph = net.Finish({AddConcat(net, {net.Multiply(block, block), block, block}, 1)});
  EXPECT_EQ(Outline(*Optimise(*graph)), "ResidualConv2d+ Binary Concat");
  ExpectOracle(net, graph);
}

TEST_F(NetworkTest, SkipsOutliveTheLayersBetween) {
  Network net;
  ValueId x = net.Input(TensorType{kFloat32, {2, 3, 8, 12}});
  std::vector<ValueId> skips;
  for (int level = 0; level < 2; ++level) {
    skips.push_back(net.Activate("relu", net.BatchNorm(net.Conv(x, 4 << level, 3))));
    x = net.AddNode(Pool{PoolKind::kMax, {2, 2}, {.stride = {2, 2}}}, {skips.back()});
  }
  for (; !skips.empty(); skips.pop_back()) {
    const TensorType skip = net.type(skips.back());
    x = net.AddNode(Resize{{skip.height(), skip.width()}}, {x});
    x = net.Activate("relu", net.Conv(AddConcat(net, {skips.back(), x}, 1), skip.channels(), 3));
  }
  ExpectOracle(net, net.Finish({x}));
}

TEST_F(NetworkTest, NewConstantsOfEveryKindReuseThePlan) {
  for (const uint64_t seed : {1, 2, 1}) {
    Network net(seed);
    const ValueId x = net.BatchNorm(net.Input(kImage));
    const auto graph = net.Finish({net.Multiply(x, net.Constant(TensorType{kFloat32, {5}}))});
    ExpectInOneBatch(*graph, {{graph, net.inputs()}});
    EXPECT_EQ(runner.device().stats().plans.misses, 1);
  }
}

TEST_F(NetworkTest, RandomGraphsEqualTheOracleAsBuiltAndOptimised) {
  for (int i = 0; i < 100; ++i) {
    const uint64_t seed = NextSeed();
    SCOPED_TRACE(seed);
    const auto [net, graph] = RandomNetwork(seed, random.Int(1, 3), true);
    ExpectOracle(net, graph);
  }
}

// As in the server, the graph that was optimised for the first call serves them all.
TEST_F(NetworkTest, RandomGraphsBatchedEqualAlone) {
  for (int i = 0; i < 50; ++i) {
    const uint64_t seed = NextSeed();
    SCOPED_TRACE(seed);
    std::vector<std::pair<GraphPointer, std::vector<Array>>> calls;
    for (const int64_t samples : {random.Int(1, 2), int64_t{3}, int64_t{1}}) {
      const auto [net, graph] = RandomNetwork(seed, samples);
      calls.emplace_back(graph, net.inputs());
      ASSERT_NE(graph->reach, Reach::kWholeBatch) << Outline(*graph);
    }
    ExpectInOneBatch(*Optimise(*calls[0].first), calls);
  }
}

// With one sample, nothing in the shapes shows that an op mixes them.
TEST_F(NetworkTest, RandomGraphsOfOneSampleAreBatchedOnlyIfThatChangesNothing) {
  int batched = 0;
  for (int i = 0; i < 100; ++i) {
    const uint64_t seed = NextSeed();
    SCOPED_TRACE(seed);
    const auto [net, graph] = RandomNetwork(seed, 1, true);
    const auto optimised = Optimise(*graph);
    if (optimised->reach == Reach::kWholeBatch) continue;
    std::vector<Array> others = net.inputs();
    for (Array& input : others) input = random.Numbers(input.type);
    ExpectInOneBatch(*optimised, {{graph, net.inputs()}, {graph, others}});
    ++batched;
  }
  EXPECT_GT(batched, 30);
  EXPECT_LT(batched, 90);
}

}  // namespace
}  // namespace convserve::testing
