// ArenaLayout, and the memory that a plan asks for.

#include "kernels/runtime/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "kernels/cpu/backend.h"
#include "kernels/runtime/plan.h"
#include "kernels/tensor/error.h"
#include "tests/support/altered_backend.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

TEST(ArenaLayout, TakesTheSmallestGapThatFitsAndKeepsTheRest) {
  ArenaLayout arena(5);
  for (const auto [bytes, offset] : {std::array{8, 5}, {1, 13}, {4, 14}, {1, 18}}) {
    EXPECT_EQ(arena.Take(bytes), offset);
  }
  arena.Give(5, 8);
  arena.Give(14, 4);
  EXPECT_EQ(arena.Take(3), 14);
  EXPECT_EQ(arena.Take(9), 19);
  EXPECT_EQ(arena.Take(1), 17);
  EXPECT_EQ(arena.Take(8), 5);
  EXPECT_EQ(arena.size(), 28);
}

TEST(ArenaLayout, JoinsNeighbouringGapsAndGrowsTheLast) {
  ArenaLayout arena(0);
  for (int i = 0; i < 4; ++i) arena.Take(10);
  for (const int offset : {10, 30, 20}) arena.Give(offset, 10);
  EXPECT_EQ(arena.Take(35), 10);
  EXPECT_EQ(arena.size(), 45);
}

TEST(ArenaLayout, RangesInUseNeverOverlapAndNoneIsLost) {
  constexpr int64_t kReserved = 7;
  Random random(1);
  ArenaLayout arena(kReserved);
  std::map<int64_t, int64_t> taken;
  for (int turn = 0; turn < 2000; ++turn) {
    if (random.Int(0, 20) < std::ssize(taken)) {
      const auto range = std::next(taken.begin(), random.Int(0, std::ssize(taken) - 1));
      arena.Give(range->first, range->second);
      taken.erase(range);
      continue;
    }
    const int64_t bytes = random.Int(1, 50);
    ASSERT_TRUE(taken.emplace(arena.Take(bytes), bytes).second);
    int64_t end = kReserved;
    for (const auto& [offset, size] : taken) ASSERT_LE(std::exchange(end, offset + size), offset);
    ASSERT_LE(end, arena.size());
  }
  for (const auto& [offset, size] : taken) arena.Give(offset, size);
  EXPECT_EQ(arena.Take(arena.size() - kReserved), kReserved);
}

const TensorType kValue{kFloat32, {1, 4, 8, 8}};

TEST(Plan, AChainNeedsTwoBuffersAndAReshapeNone) {
  Network net;
  ValueId x = net.Input(kValue);
  for (int i = 0; i < 50; ++i) x = AddReshape(net, net.Activate("relu", x), {1, 4, -1});
  const auto backend = cpu::MakeBackend(1);
  const Plan plan = Compile(*net.Finish({x}), 1, *backend->OpenStream());
  EXPECT_EQ(plan.inner_bytes, 2 * kValue.bytes());
  EXPECT_EQ(plan.arena_bytes, 4 * kValue.bytes());
  EXPECT_EQ(std::ranges::count_if(plan.steps, [](const Step& step) { return !step.run; }), 49);
}

TEST(Plan, LayersThatAreAlikeArePreparedOnceAndOthersAreLimited) {
  Network net;
  ValueId x = net.Input(kValue);
  for (int i = 0; i < 50; ++i) x = net.Conv(x, 4, i % 2 == 0 ? 1 : 3);
  int prepared = 0;
  AlteredBackend backend(cpu::MakeBackend(1), [&](Step&, const auto&) { ++prepared; });
  Compile(*net.Finish({x}), 1, *backend.OpenStream(), 2);
  EXPECT_EQ(prepared, 2);
  EXPECT_THROW(Compile(*net.Finish({net.Conv(x, 5)}), 1, *backend.OpenStream(), 2), Error);
}

TEST(Plan, ConstantsThatNodesShareCountOnce) {
  Network net;
  ValueId x = net.Input(kValue);
  const ValueId weight = net.Constant(TensorType{kFloat32, {4, 4, 1, 1}});
  const ValueId offset = net.Constant(kValue);
  const auto backend = cpu::MakeBackend(1);
  const auto packed_with = [&](ValueId next_weight) {
    x = net.Add(net.AddNode(Conv2d{}, {x, next_weight}), offset);
    return Compile(*net.Finish({x}), 1, *backend->OpenStream()).packed_bytes;
  };
  const int64_t once = packed_with(weight);
  EXPECT_EQ(packed_with(weight), once);
  EXPECT_EQ(packed_with(net.Constant(net.type(weight))), 2 * once - kValue.bytes());
}

}  // namespace
}  // namespace convserve::testing
