#include "kernels/graph/lowering.h"
#include "tests/support/backend.h"
#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

using RunnerTest = OpTest;

TEST_F(RunnerTest, NewConstantsReuseThePlanAndGiveNewResults) {
  for (const auto& [op, dtype, bias] :
       {std::tuple<Op, DType, DType>{Conv2d{}, kFloat32, kFloat32},
        std::tuple<Op, DType, DType>{QuantizedConv2d{}, kInt8, kInt32}}) {
    const Call first{op,
                     {random.Numbers({dtype, {2, 3, 4, 5}}), random.Numbers({dtype, {4, 3, 2, 3}}),
                      random.Numbers({bias, {4}})}};
    ExpectOracle(first);
    const DeviceStats before = runner.device().stats();
    for (const int constant : {1, 2}) {
      Call changed = first;
      changed.operands[constant] = random.Numbers(first.operands[constant].type);
      ExpectOracle(changed);
    }
    ExpectOracle(first);
    EXPECT_EQ(runner.device().stats().plans.misses, before.plans.misses);
    EXPECT_EQ(runner.device().stats().packed.misses, before.packed.misses + 2);
    EXPECT_EQ(runner.device().stats().arena_bytes, before.arena_bytes);
  }
}

TEST_F(RunnerTest, OneWeightServesManyShapesFormatsAndZeroPoints) {
  const Array weight = random.Numbers({kFloat32, {24, 20, 2, 3}});
  const Array quantized = random.Numbers(weight.type.With(kInt8));
  for (const Shape& shape : {Shape{1, 20, 2, 3}, {3, 20, 5, 17}, {9, 20, 3, 4}}) {
    for (const Format format : kFormats) {
      ExpectOracle({Conv2d{}, {random.Numbers({kFloat32, shape, format}), weight}});
      for (const DType dtype : kEightBitDTypes) {
        for (const int32_t zero_point : {0, 5}) {
          ExpectOracle({QuantizedConv2d{{}, zero_point},
                        {random.Numbers({dtype, shape, format}), quantized}});
        }
      }
    }
  }
}

TEST_F(RunnerTest, AChainOfNodesEqualsItsOpsOneByOne) {
  const Array image = random.Numbers({kUInt8, {3, 2, 5, 6}});
  const Array weight = random.Numbers({kInt8, {3, 2, 2, 3}});
  const std::vector<Op> ops = {Pad{{1, 0, 2, 1}, PadMode::kReflect}, Clone{kFloat16, kChannelsLast},
                               Activation{FindActivation("relu")}, Unfold{{2, 3}},
                               Fold{{7, 5}, {2, 3}}};
  const QuantizedConv2d first{{}, 128, {0}, Requantization{0.01F, {1}, 1, 0, kInt8}};

  GraphBuilder builder;
  ValueId value =
      builder.AddNode(first, {builder.AddInput(image.type), AddConstant(builder, weight)});
  Array expected = Oracle({first, {image, weight}}).array;
  for (const Op& op : ops) {
    value = builder.AddNode(op, {value});
    expected = Oracle({op, {expected}}).array;
  }
  value = InFormat(builder, value, kChannelsLast);
  expected.type.format = kChannelsLast;
  EXPECT_TRUE(Matches(Compute(Request(std::move(builder).Build({value}), {image})), {expected}));
}

// The reflected border makes an intermediate, which needs the arena on every back end.
Call Reflected(int64_t samples, Random& random) {
  return {
      Conv2d{{{.padding = {1, 2, 1, 2}}}},
      {random.Numbers({kFloat32, {samples, 2, 14, 28}}), random.Numbers({kFloat32, {1, 2, 2, 3}})},
      PadMode::kReflect};
}

TEST_F(RunnerTest, ASmallArenaSplitsTheBatch) {
  Compute(Reflected(1, random));
  const int64_t limit = 2 * runner.device().stats().arena_bytes;
  const Call call = Reflected(37, random);
  for (const bool in_pieces : {false, true}) {
    Runner small(Poisoning(MakeTestBackend()), {limit, kAmpleBytes});
    const Request request(call);
    std::vector pieces = {request.Whole()};
    if (in_pieces) pieces = {request.Rows(0, 1), request.Rows(1, 30), request.Rows(31, 6)};
    small.Run(request.graph(), pieces);
    EXPECT_TRUE(Matches(request.Output(), Oracle(call)));
    EXPECT_LE(small.device().stats().arena_bytes, limit);
    EXPECT_GT(small.device().stats().plans.misses, 1);
  }
}

TEST_F(RunnerTest, RefusesASampleThatCannotFitAndCarriesOn) {
  for (const DeviceLimits limits : {DeviceLimits{1024, kAmpleBytes}, {kAmpleBytes, 16}}) {
    Runner small(MakeTestBackend(), limits);
    const Request large(Reflected(3, random));
    EXPECT_TRUE(Refuses([&] { small.Run(large.graph(), std::array{large.Whole()}); },
                        {"one sample needs", "the limits", "1 GiB"}));
    EXPECT_EQ(small.device().stats().arena_bytes, 0);

    const Request next({Activation{FindActivation("relu")}, {Row({-1, 2})}});
    small.Run(next.graph(), std::array{next.Whole()});
    EXPECT_EQ(next.Output().values, (std::vector<double>{0, 2}));
  }
}

TEST_F(RunnerTest, WorkersHoldEachWeightOnce) {
  const auto device =
      std::make_shared<Device>(MakeTestBackend(), DeviceLimits{kAmpleBytes, kAmpleBytes});
  const Call call = Reflected(2, random);
  std::array workers = {Runner(device), Runner(device)};
  std::vector<int64_t> held;
  for (Runner& worker : workers) {
    const Request request(call);
    worker.Run(request.graph(), std::array{request.Whole()});
    EXPECT_TRUE(Matches(request.Output(), Oracle(call)));
    held.push_back(device->stats().packed.cost);
  }
  EXPECT_GT(held[0], 0);
  EXPECT_EQ(held[1], held[0]);
  EXPECT_EQ(device->stats().packed.misses, 1);
}

// Where the device replays, the third batch of each size is a replay. 5 and 7 do not fill their
// buckets, and 12 makes the arena grow under the graphs before it.
TEST_F(RunnerTest, ARecurringGraphFollowsItsInputsAtEveryBatchSize) {
  Call call = Reflected(1, random);
  for (const int64_t samples : {1, 1, 1, 5, 6, 5, 1, 1, 12, 12, 12, 6, 5, 7, 8, 7, 1, 1}) {
    call.operands[0] = random.Numbers({kFloat32, {samples, 2, 14, 28}});
    ExpectOracle(call);
  }
  EXPECT_EQ(runner.device().stats().replayed_batches, runner.device().info().replays ? 7 : 0);
}

TEST_F(RunnerTest, EvictedWeightsArePackedAgain) {
  const std::array calls = {Reflected(1, random), Reflected(1, random)};
  Compute(calls[0]);
  Runner small(MakeTestBackend(), {kAmpleBytes, runner.device().stats().packed.cost});
  for (int turn = 0; turn < 4; ++turn) {
    const Request request(calls[turn % 2]);
    small.Run(request.graph(), std::array{request.Whole()});
    EXPECT_TRUE(Matches(request.Output(), Oracle(calls[turn % 2])));
  }
  EXPECT_EQ(small.device().stats().packed.misses, 4);
}

}  // namespace
}  // namespace convserve::testing
