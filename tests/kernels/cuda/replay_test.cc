// CUDA graphs: what a warm batch costs, what a graph keeps alive, and what happens when one is bad.

#include <string>
#include <thread>
#include <vector>

#include "tests/kernels/cuda/stand_in_test.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using stand_in::CountsSoFar;
using stand_in::Replays;

using ReplayTest = OnStandIns;

TEST_F(ReplayTest, AWarmBatchIsOneLaunchOneWaitAndNoAllocationHoweverDeep) {
  for (const int depth : {1, 30}) {
    Network net;
    ValueId x = net.Input(TensorType{DType::kFloat32, {3, 4, 5, 6}});
    const ValueId other = net.Input(net.type(x));
    for (int i = 0; i < depth; ++i) x = net.Activate("tanh", net.Add(net.Conv(x, 4, 3), other));
    const GraphPointer graph = Optimise(*net.Finish({x, AddSoftmax(net, x, 1)}));
    Runner runner(cuda::MakeBackend(0), kAmple);
    stand_in::Counts before;
    for (int turn = 0; turn < 3; ++turn) {
      const Request request(graph, net.inputs());
      before = CountsSoFar();
      runner.Run(*graph, std::array{request.Rows(0, 1), request.Rows(1, 2)});
      EXPECT_TRUE(Matches(request.Output(1), Interpret(*graph, net.inputs())[1]));
    }
    const stand_in::Counts after = CountsSoFar();
    EXPECT_EQ(after.launches, before.launches + 1);
    EXPECT_EQ(after.replays, before.replays + 1);
    EXPECT_EQ(after.waits, before.waits + 1);
    EXPECT_EQ(after.allocations, before.allocations);
  }
}

TEST_F(ReplayTest, CanBeTurnedOff) {
  Runner runner(cuda::MakeBackend(0, {.replay = false}), kAmple);
  const Call call = Layer();
  const int64_t replays = CountsSoFar().replays;
  for (int turn = 0; turn < 4; ++turn) ExpectRight(runner, call);
  EXPECT_EQ(CountsSoFar().replays, replays);
}

TEST_F(ReplayTest, TheSameShapeWithOtherWeightsHasAGraphOfItsOwn) {
  Runner runner(cuda::MakeBackend(0), kAmple);
  const std::array calls = {Layer(), Layer()};
  for (int turn = 0; turn < 8; ++turn) ExpectRight(runner, calls[turn % 2]);
  EXPECT_EQ(runner.device().stats().replayed_batches, 4);
}

TEST_F(ReplayTest, AGraphGoesWithItsEvictedWeightsAndIsCapturedAgain) {
  const std::array calls = {Layer(), Layer()};
  Runner runner(cuda::MakeBackend(0), {kAmpleBytes, 6000});  // room for one weight
  for (int turn = 0; turn < 12; ++turn) ExpectRight(runner, calls[turn / 3 % 2]);
  const DeviceStats stats = runner.device().stats();
  EXPECT_EQ(stats.packed.misses, 4);
  EXPECT_EQ(stats.replayed_batches, 4);
}

TEST_F(ReplayTest, OneThatFailsOrDiffersIsReportedOnceAndPlainLaunchesServe) {
  const auto uncapturable = [](int) { return stand_in::Quirks{.fails_in_capture = true}; };
  for (const auto& [machine, phrase] :
       {std::pair{stand_in::Machine{.replays = Replays::kRefused}, "capturing a graph"},
        {{.replays = Replays::kWithoutTheFirstLaunch}, "other bytes"},
        {{.replays = Replays::kEmpty}, "other bytes"},
        {{.quirks = uncapturable}, "starting a convolution"}}) {
    stand_in::Install(machine);
    Runner runner(cuda::MakeBackend(0), kAmple);
    std::vector<std::string> messages;
    runner.device().backend().fallbacks().Listen(
        [&](Fallback, const std::string& message) { messages.push_back(message); });
    Call call = Layer();
    for (int turn = 0; turn < 4; ++turn) {
      call.operands[0] = random.Numbers(call.operands[0].type);
      ExpectRight(runner, call);
    }
    EXPECT_EQ(runner.device().stats().replayed_batches, 0);
    EXPECT_EQ(FallbacksOf(runner, Fallback::kReplay), 1);
    ASSERT_EQ(messages.size(), 1);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, phrase, messages[0]);
  }
}

TEST_F(ReplayTest, AFaultAtAnyCallOfTheCapturingBatchGivesNoWrongAnswer) {
  const Call call = Layer();
  for (const auto fault : {stand_in::Fault::kOutOfMemory, stand_in::Fault::kPoisonedContext}) {
    int64_t calls = 0;
    for (bool struck = true; struck; ++calls) {
      SCOPED_TRACE(calls);
      stand_in::Install({});
      Runner runner(cuda::MakeBackend(0, {.staging_bytes = 1 << 16}), kAmple);
      ExpectRight(runner, call);
      const int64_t faults = CountsSoFar().faults;
      stand_in::Inject(fault, calls);
      const std::optional<Error> error = FailureOf([&] { ExpectRight(runner, call); });
      struck = CountsSoFar().faults > faults;
      if (struck && fault == stand_in::Fault::kPoisonedContext) {
        EXPECT_TRUE(error && error->code() == ErrorCode::kDeviceLost);
      } else if (struck) {
        for (int turn = 0; turn < 2; ++turn) ExpectRight(runner, call);
      }
    }
    EXPECT_GE(calls, 8);
  }
}

// One worker frees memory, runs out of it, and closes its stream while the other captures.
TEST_F(ReplayTest, AnotherWorkerDoesNotBreakACapture) {
  stand_in::Install({.memory_bytes = 1 << 20});
  const auto device =
      std::make_shared<Device>(cuda::MakeBackend(0, {.staging_bytes = 1 << 16}), kAmple);
  const auto stream = device->backend().OpenStream();
  auto doomed = device->backend().OpenStream();
  Buffer buffer = device->backend().Allocate(1);
  std::vector<std::jthread> others;
  EXPECT_NO_THROW(stream->Capture([&] {
    others.emplace_back([&] { buffer.reset(); });
    others.emplace_back([&] { doomed.reset(); });
    std::jthread([&] {
      ExpectFailure([&] { device->backend().Allocate(2 << 20); }, ErrorCode::kResourceExhausted,
                    "out of memory");
    }).join();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }));
}

}  // namespace
}  // namespace convserve::testing
