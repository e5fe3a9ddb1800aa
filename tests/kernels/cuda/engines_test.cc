// The choice among cuDNN's engines, when some fail, lose NaN, or are fast and wrong.

#include <chrono>
#include <map>

#include "tests/kernels/cuda/stand_in_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using namespace std::chrono_literals;
using stand_in::Quirks;

class EnginesTest : public OnStandIns {
 protected:
  // Engines that are not listed take 100 µs.
  void Start(const std::map<int, Quirks>& engines, Duration tuning = 1h) {
    stand_in::Install({.quirks = [engines](int place) {
      return engines.contains(place) ? engines.at(place) : Quirks{100};
    }});
    device = std::make_shared<Device>(cuda::MakeBackend(0),
                                      DeviceLimits{kAmpleBytes, kAmpleBytes, 512, tuning});
    runner = std::make_unique<Runner>(device);
  }

  // Nothing but cuDNN's engine runs for it. Its first pixel is NaN.
  Call Fused(DType dtype = kFloat16, bool relaxed = false) {
    Call call{Conv2d{{.format = Format::kChannelsLast}, FindActivation("relu"), false, relaxed},
              {random.Numbers({dtype, {1, 16, 4, 5}, Format::kChannelsLast}),
               random.Numbers({dtype, {16, 16, 2, 3}}), random.Numbers({dtype, {16}})}};
    if (!relaxed) call.operands[0].values[0] = kNaN;
    return call;
  }

  int64_t Microseconds(const Call& call) const {
    return std::chrono::round<std::chrono::microseconds>(ExpectRight(*runner, call).compute)
        .count();
  }

  void Tune() const {
    while (device->tuner().ready()) device->tuner().Advance();
  }

  int64_t Count(Fallback kind) const { return FallbacksOf(*runner, kind); }

  std::shared_ptr<Device> device;
  std::unique_ptr<Runner> runner;
};

TEST_F(EnginesTest, OneThatFailsWhenExecutedGivesWayWithinTheSameBatch) {
  for (const bool relaxed : {false, true}) {
    Start({{0, {.fails = true}}, {1, {.fails = true}}, {2, {70}}});
    const Call call = Fused(kFloat16, relaxed);
    for (int turn = 0; turn < 3; ++turn) EXPECT_EQ(Microseconds(call), 70);
    EXPECT_EQ(Count(Fallback::kEngine), 2);
    runner.reset();
    device.reset();
  }
}

TEST_F(EnginesTest, WhenAllFailOurKernelServesAndThatIsReported) {
  Start({});
  stand_in::Install({.quirks = [](int) { return Quirks{.fails = true}; }});
  for (const DType dtype : {kFloat32, kFloat16}) ExpectRight(*runner, Fused(dtype));
  EXPECT_EQ(Count(Fallback::kConvolution), 2);
}

TEST_F(EnginesTest, ReluIsFusedOnlyWhereNaNSurvivesOrMayBeLost) {
  Start({{0, {.microseconds = 50, .loses_nan = true}}});
  EXPECT_EQ(Microseconds(Fused()), 51);
  EXPECT_EQ(Count(Fallback::kRelu), 1);
  EXPECT_EQ(Microseconds(Fused(kFloat16, true)), 50);
}

TEST_F(EnginesTest, TuningTakesTheFastestForEveryWorkerAndEqualLayer) {
  Start({{1, {80}}, {2, {30}}, {3, {60}}});
  const Call call = Fused();
  for (int turn = 0; turn < 3; ++turn) EXPECT_EQ(Microseconds(call), 100);
  Tune();
  for (int turn = 0; turn < 3; ++turn) EXPECT_EQ(Microseconds(call), 30);
  EXPECT_EQ(device->stats().replayed_batches, 2);
  EXPECT_EQ(device->stats().packed.misses, 1);

  stand_in::ObservePlans([](const auto&) { ADD_FAILURE() << "planned again"; });
  runner = std::make_unique<Runner>(device);
  EXPECT_EQ(Microseconds(Fused()), 30);
  EXPECT_FALSE(device->tuner().ready());
  EXPECT_EQ(device->stats().tuning.improved, 1);
}

TEST_F(EnginesTest, TuningPassesOverWhatIsFastButWrongFailsOrLosesNaN) {
  Start({{1, {.microseconds = 1, .wrong = true}},
         {2, {.microseconds = 2, .fails = true}},
         {3, {.microseconds = 3, .loses_nan = true}},
         {4, {.microseconds = 4, .fails_in_capture = true}},
         {5, {40}}});
  const Call call = Fused();
  EXPECT_EQ(Microseconds(call), 100);
  Tune();
  EXPECT_EQ(Microseconds(call), 40);
  EXPECT_EQ(Count(Fallback::kEngine), 3);
}

TEST_F(EnginesTest, AGainWithinTheNoiseChangesNothing) {
  Start({{1, {99}}});
  const Call call = Fused();
  Microseconds(call);
  Tune();
  EXPECT_EQ(Microseconds(call), 100);
  EXPECT_EQ(device->stats().tuning.kept, 1);
}

TEST_F(EnginesTest, TrialsAreOnNumbersThatAreNotZero) {
  Start({});
  Microseconds(Fused(kFloat32, true));
  int trials = 0;
  stand_in::ObserveConvolutions([&](const auto& input, const auto& weight) {
    EXPECT_EQ(std::ranges::count(input.values, 0) + std::ranges::count(weight.values, 0), 0);
    ++trials;
  });
  Tune();
  EXPECT_GT(trials, 0);
}

TEST_F(EnginesTest, TuningKeepsToItsBudgetAndToModels) {
  for (const Duration budget : {0ns, 1ns}) {
    Start({{1, {30}}}, budget);
    Microseconds(Fused(kFloat16));
    Microseconds(Fused(kFloat32));
    Tune();
    const TuningStats stats = device->stats().tuning;
    EXPECT_EQ(stats.kept + stats.improved, budget.count());
    runner.reset();
    device.reset();
  }
  Start({{1, {30}}});
  const Request request(Fused());
  runner->Run(request.graph(), std::array{request.Whole()});
  EXPECT_FALSE(device->tuner().ready());
}

TEST_F(EnginesTest, TuningThatRunsOutOfMemoryEndsAndThatLosesTheDeviceSaysSo) {
  Start({{1, {30}}});
  const Call call = Fused();
  Microseconds(call);
  stand_in::Inject(stand_in::Fault::kOutOfMemory);
  Tune();
  EXPECT_EQ(Microseconds(call), 100);
  EXPECT_EQ(Count(Fallback::kEngine), 1);

  Microseconds(Fused(kFloat32));
  stand_in::Inject(stand_in::Fault::kPoisonedContext, 10);
  ExpectFailure([&] { Tune(); }, ErrorCode::kDeviceLost, "--gpu-tuning 0");
}

}  // namespace
}  // namespace convserve::testing
