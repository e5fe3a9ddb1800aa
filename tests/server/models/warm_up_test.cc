// A model's check, with the CPU and a planted fault in the place of a GPU.

#include "server/models/warm_up.h"

#include <set>

#include "kernels/cpu/backend.h"
#include "kernels/tensor/error.h"
#include "tests/support/altered_backend.h"
#include "tests/support/match.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using Site = AlteredBackend::Site;

// The CPU, with memory of its own and batch sizes that are powers of two.
class Card final : public AlteredBackend {
 public:
  explicit Card(Alter alter) : AlteredBackend(cpu::MakeBackend(1), std::move(alter)) {}
  const DeviceInfo& info() const override { return info_; }
  int64_t PlannedSamples(int64_t samples) const override {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(samples)));
  }

 private:
  DeviceInfo info_{.name = "card", .memory_bytes = 1 << 30, .batch_bytes = 1 << 20};
};

// Multiplies what the step writes for its last sample by `factor`.
void Scale(Step& step, const Site& site, float factor) {
  step.run = [=, run = step.run, row = site.output.row_elements()](const StepArguments& arguments) {
    run(arguments);
    for (int64_t i = 1; i <= row; ++i)
      arguments.output_as<float>()[arguments.rows * row - i] *= factor;
  };
}

// Of the convolution with this many filters.
AlteredBackend::Alter Scaling(int64_t filters, float factor, int64_t least_batch = 1) {
  return [=](Step& step, const Site& site) {
    if (std::holds_alternative<Conv2d>(site.op) && site.output.channels() == filters &&
        site.output.batch() >= least_batch)
      Scale(step, site, factor);
  };
}

class WarmUpTest : public ::testing::Test, protected Network {
 protected:
  // Convolutions to 4, 5 and 6 channels, each with a relu.
  ValueId Layers() {
    ValueId x = Input(TensorType{DType::kFloat32, {1, 3, 8, 9}});
    for (const int filters : {4, 5, 6}) {
      SetLabel(std::make_shared<std::string>(fmt::format("conv{}", filters)));
      x = Conv(x, filters, 3);
      SetLabel(std::make_shared<std::string>(fmt::format("relu{}", filters)));
      x = Activate("relu", x);
    }
    return x;
  }

  std::string Load(const AlteredBackend::Alter& alter) {
    const GraphPointer exact = Optimise(*Finish({output}));
    Engine engine(
        std::make_shared<Device>(std::make_unique<Card>(alter), DeviceLimits{1 << 24, 1 << 24}), 1,
        {});
    return WarmUp(*WithPrecision(*exact, settings.precision), exact, Sizes::kEveryBatch, settings,
                  engine)
        .check.skipped;
  }

  ValueId output = Layers();
  ModelSettings settings{.budget = {1 << 26}, .max_batch = 8, .check = true};
};

TEST_F(WarmUpTest, PlansEveryBatchSizeOfAGoodModel) {
  std::set<int64_t> sizes;
  EXPECT_EQ(Load([&](Step&, const Site& site) { sizes.insert(site.output.batch()); }), "");
  EXPECT_EQ(sizes, (std::set<int64_t>{1, 2, 4, 8}));
}

TEST_F(WarmUpTest, NamesTheFirstNodeThatDiffers) {
  for (const float factor : {1.1F, NAN}) {
    for (const int filters : {4, 5, 6}) {
      EXPECT_TRUE(
          Refuses([&] { Load(Scaling(filters, factor)); },
                  {"on card differ", fmt::format("first node that differs is relu{}", filters)}));
    }
  }
}

TEST_F(WarmUpTest, FindsAFaultInOneSampleOfLargeBatchesAlone) {
  EXPECT_TRUE(Refuses([&] { Load(Scaling(5, 1.1F, 8)); }, {"batch of 8", "is relu5"}));
}

TEST_F(WarmUpTest, TheBoundFollowsThePrecision) {
  EXPECT_EQ(Load(Scaling(6, 1.0005F)), "");
  EXPECT_TRUE(Refuses([&] { Load(Scaling(6, 1.002F)); }, {"is relu6"}));
  settings.precision = Precision::kFast;
  EXPECT_EQ(Load(Scaling(6, 1.015F)), "");
  EXPECT_TRUE(Refuses([&] { Load(Scaling(6, 1.03F)); }, {"is relu6"}));
}

TEST_F(WarmUpTest, AQuantizedModelHasAWiderBound) {
  const ValueId zero = Constant(Filled({DType::kInt8, {}}, {0}));
  const ValueId levels =
      AddNode(Elementwise{ElementwiseKind::kQuantize, DType::kInt8}, {output, Scalar(0.05), zero});
  output =
      Conv(AddNode(Elementwise{ElementwiseKind::kDequantize}, {levels, Scalar(0.05), zero}), 7);
  EXPECT_EQ(Load(Scaling(7, 1.04F)), "");
  EXPECT_TRUE(Refuses([&] { Load(Scaling(7, 1.5F)); }, {"on card differ"}));
}

TEST_F(WarmUpTest, WhatFollowsFromAnIndexIsNotCompared) {
  output = AddNode(Take{1}, {output, AddNode(Reduce{ReduceKind::kArgMax, 1}, {output})});
  EXPECT_EQ(Load(Scaling(6, -1)), "");
}

TEST_F(WarmUpTest, AModelThatMagnifiesRoundingIsNotBlamedForIt) {
  SetLabel(std::make_shared<std::string>("head"));
  output = Activate("tanh", Multiply(Conv(output, 2), Scalar(300)));
  settings.precision = Precision::kFloat16;
  EXPECT_EQ(Load([](Step&, const Site&) {}), "");
}

TEST_F(WarmUpTest, AModelIsServedUncheckedOnRequestOrIfTheCpuCannotHoldIt) {
  settings.budget.total = 1 << 24;
  output = AddGlobalPool(*this, PoolKind::kMax, AddNode(Resize{{500, 500}}, {output}));
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "working memory", Load(Scaling(5, 2)));
  settings = {.budget = {1 << 30}};
  EXPECT_EQ(Load(Scaling(5, 2)), "");
}

}  // namespace
}  // namespace convserve::testing
