// LruCache, and what a Device and a Runner keep in their caches and arena.

#include <algorithm>
#include <cstring>

#include "kernels/runtime/host.h"
#include "kernels/runtime/lru_cache.h"
#include "kernels/runtime/runner.h"
#include "kernels/tensor/error.h"
#include "tests/support/match.h"
#include "tests/support/request.h"

namespace convserve::testing {
namespace {

using enum DType;

constexpr Digest kA{1};
constexpr Digest kB{2};
constexpr Digest kC{3};

TEST(LruCache, EvictsTheLeastRecentlyUsedUntilTheCostFits) {
  LruCache<char> cache(10);
  cache.Insert(kA, 'a', 4);
  cache.Insert(kB, 'b', 6);
  EXPECT_EQ(*cache.Find(kA), 'a');
  cache.Insert(kC, 'c', 1);
  EXPECT_EQ(cache.Find(kB), nullptr);
  EXPECT_EQ(cache.stats().cost, 5);
  cache.Insert(kB, 'b', 10);
  EXPECT_EQ(cache.Find(kA), nullptr);
  EXPECT_EQ(cache.Find(kC), nullptr);
  EXPECT_EQ(cache.stats().hits, 1);
  EXPECT_EQ(cache.stats().misses, 3);
}

TEST(LruCache, InsertingAgainKeepsTheFirstValueAndCountsAsAUse) {
  LruCache<char> cache(2);
  cache.Insert(kA, 'a', 1);
  cache.Insert(kB, 'b', 1);
  EXPECT_EQ(cache.Insert(kA, 'x', 2), 'a');
  EXPECT_EQ(cache.stats().cost, 2);
  cache.Insert(kC, 'c', 1);
  EXPECT_NE(cache.Find(kA), nullptr);
  EXPECT_EQ(cache.Find(kB), nullptr);
}

TEST(LruCache, KeepsAnOversizedEntryUntilTheNextAndReleasesWhatItEvicts) {
  const auto value = std::make_shared<int>();
  LruCache<std::shared_ptr<int>> cache(10);
  cache.Insert(kA, value, 11);
  EXPECT_EQ(value.use_count(), 2);
  cache.Insert(kB, value, 0);
  EXPECT_EQ(cache.Find(kA), nullptr);
  cache.Clear();
  EXPECT_EQ(value.use_count(), 1);
  EXPECT_EQ(cache.stats().cost, 0);
}

// What a Runner has asked of its back end.
struct Ledger {
  int prepared = 0;
  int packed = 0;
  int allocations = 0;
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  std::vector<int64_t> batches;
  std::shared_ptr<int> live_steps = std::make_shared<int>();
  bool out_of_memory = false;
};

constexpr int64_t kPackedBytes = 10'000;
constexpr int64_t kAmple = 1 << 30;

// A device with memory of its own, which knows one op: a float32 Conv2d by a single weight.
class LedgerBackend : public HostBackend {
 public:
  explicit LedgerBackend(Ledger& ledger)
      : HostBackend({.name = "ledger", .memory_bytes = kAmple}), ledger_(ledger) {}

  int64_t PlannedSamples(int64_t samples) const override { return RoundUp(samples, 2); }

  Buffer Allocate(int64_t bytes) override {
    if (ledger_.out_of_memory) throw Error(ErrorCode::kResourceExhausted, "out of memory");
    ++ledger_.allocations;
    ledger_.peak_bytes = std::max(ledger_.peak_bytes, ledger_.live_bytes += bytes);
    const Buffer host = AllocateHost(bytes);
    return {host.get(), [this, host, bytes](std::byte*) { ledger_.live_bytes -= bytes; }};
  }

  Step Prepare(const Op& /*op*/, Operands /*operands*/, const TensorType& output) override {
    ++ledger_.prepared;
    const auto run = [this, output, alive = ledger_.live_steps](const StepArguments& arguments) {
      ledger_.batches.push_back(arguments.rows);
      const float weight = *reinterpret_cast<const float*>(arguments.packed);
      for (int64_t i = 0; i < arguments.rows * output.row_elements(); ++i) {
        arguments.output_as<float>()[i] = weight * arguments.input_as<float>()[i];
      }
    };
    const auto pack = [this](std::span<const Tensor> constants, std::byte* packed) {
      ++ledger_.packed;
      std::memcpy(packed, constants[0].data, sizeof(float));
    };
    return {.run = run, .packing = {.bytes = kPackedBytes, .pack = pack}};
  }

 private:
  Ledger& ledger_;
};

class RunnerCaching : public ::testing::Test {
 protected:
  void Start(DeviceLimits limits) {
    runner_.emplace(std::make_unique<LedgerBackend>(ledger), limits);
  }

  // At the default width, a sample's input and output take 512 bytes together.
  void Run(double weight, int64_t samples = 2, int64_t width = 64) {
    const Call call{Conv2d{},
                    {Filled({kFloat32, {samples, 1, 1, width}}, {1, 2, 3, 4, 5}), Row({weight})}};
    const Request request(call);
    runner_->Run(request.graph(), std::array{request.Whole()});
    EXPECT_TRUE(Matches(request.Output(), Oracle(call)));
  }

  Ledger ledger;

 private:
  std::optional<Runner> runner_;
};

TEST_F(RunnerCaching, NewWeightsNeedNoNewPlanAndNewShapesNoNewPacking) {
  Start({kAmple, kAmple});
  for (const double weight : {2, 3, 2}) Run(weight);
  EXPECT_EQ(ledger.prepared, 1);
  EXPECT_EQ(ledger.packed, 2);
  Run(3, 2, 7);
  EXPECT_EQ(ledger.prepared, 2);
  EXPECT_EQ(ledger.packed, 2);
}

TEST_F(RunnerCaching, AWarmRunnerAllocatesNothingAndSharesPlansBetweenNearbyBatches) {
  Start({kAmple, kAmple});
  Run(2, 8);
  const int allocations = ledger.allocations;
  for (const int64_t samples : {7, 1, 2, 8}) Run(2, samples);
  EXPECT_EQ(ledger.allocations, allocations);
  EXPECT_EQ(ledger.prepared, 2);
}

TEST_F(RunnerCaching, HalvesABatchUntilItFitsTheArena) {
  Start({4 * 512, kAmple});
  Run(2, 9);
  EXPECT_EQ(ledger.batches, (std::vector<int64_t>{4, 2, 3}));
  EXPECT_EQ(ledger.peak_bytes, 4 * 512 + kPackedBytes);
}

TEST_F(RunnerCaching, FreesTheOldArenaBeforeGrowing) {
  Start({kAmple, kAmple});
  Run(2, 2);
  Run(2, 4);
  EXPECT_EQ(ledger.peak_bytes, 4 * 512 + kPackedBytes);
}

TEST_F(RunnerCaching, RefusesBeforeAllocating) {
  Start({1024, kAmple});
  EXPECT_TRUE(Refuses([&] { Run(2, 3, 128); }, {"one sample needs 2 KiB", "device's memory"}));
  EXPECT_EQ(ledger.allocations, 0);
}

TEST_F(RunnerCaching, PlansAreBounded) {
  Start({kAmple, kAmple});
  for (int width = 600; width > 0; --width) Run(2, 1, width);
  EXPECT_EQ(ledger.live_steps.use_count() - 1, 512);
}

TEST_F(RunnerCaching, PackedWeightsAreBounded) {
  Start({kAmple, 5 * kPackedBytes});
  for (int weight = 0; weight < 20; ++weight) Run(weight);
  EXPECT_LE(ledger.peak_bytes, 2 * 512 + 5 * kPackedBytes);
}

TEST_F(RunnerCaching, GivesItsMemoryBackWhenTheDeviceIsFullAndThenRecovers) {
  Start({kAmple, kAmple});
  Run(2);
  ledger.out_of_memory = true;
  EXPECT_THROW(Run(2, 4), Error);
  EXPECT_EQ(ledger.live_bytes, 0);
  ledger.out_of_memory = false;
  Run(2);
}

}  // namespace
}  // namespace convserve::testing
