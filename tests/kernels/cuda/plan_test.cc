// The real cuDNN plans the back end's real graphs for each architecture. Nothing is executed.

#include <algorithm>
#include <set>

#include "kernels/cuda/backend.h"
#include "kernels/tensor/error.h"
#include "tests/kernels/cuda/stand_in/machine.h"
#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

struct Layer {
  int64_t size;
  int64_t channels;
  int64_t filters;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t groups = 1;

  auto operator<=>(const Layer&) const = default;
};

std::set<Layer> ResNet50() {
  std::set<Layer> layers = {{224, 3, 64, 7, 2}};
  int64_t size = 56;
  int64_t channels = 64;
  for (const int64_t width : {64, 128, 256, 512}) {
    // A stage's first block, and then any of its others.
    for (const int64_t stride : {width == 64 ? 1 : 2, 1}) {
      if (channels != 4 * width) layers.insert({size, channels, 4 * width, 1, stride});
      layers.insert({{size, channels, width},
                     {size, width, width, 3, stride},
                     {size / stride, width, 4 * width}});
      size /= stride;
      channels = 4 * width;
    }
  }
  return layers;
}

std::set<Layer> MobileNetV2() {
  std::set<Layer> layers = {{224, 3, 32, 3, 2}, {7, 320, 1280}};
  int64_t size = 112;
  int64_t channels = 32;
  const std::vector<std::array<int64_t, 4>> stages = {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2},
                                                      {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2},
                                                      {6, 320, 1, 1}};
  for (const auto& [expansion, filters, blocks, first_stride] : stages) {
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t stride = block == 0 ? first_stride : 1;
      const int64_t width = expansion * channels;
      if (expansion > 1) layers.insert({size, channels, width});
      layers.insert({{size, width, width, 3, stride, width}, {size / stride, width, filters}});
      size /= stride;
      channels = filters;
    }
  }
  return layers;
}

bool UsesTensorCores(const stand_in::PlannedGraph& plan) {
  return std::ranges::count(plan.notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

class PlanTest : public ::testing::TestWithParam<int> {
 protected:
  PlanTest() {
    stand_in::Install({.architecture = GetParam()});
    stand_in::ObservePlans([this](const auto& plan) { last_ = plan; });
  }

  ~PlanTest() override { stand_in::ObservePlans(nullptr); }

  // Nothing if the back end's own kernel is to run.
  std::optional<stand_in::PlannedGraph> TryPlan(const Conv2d& op, Operands operands,
                                                bool residual = false) {
    // A back end would remember a layer, and not plan it again.
    const auto backend = cuda::MakeBackend(0, {.staging_bytes = 1 << 16});
    last_.reset();
    const TensorType output = op.Infer(operands).output;
    std::vector all(operands.begin(), operands.end());
    if (residual) all.insert(all.begin() + 1, output);
    EXPECT_TRUE(
        backend->OpenStream()->Prepare(residual ? Op(ResidualConv2d{op}) : op, all, output).run);
    if (!last_) return last_;
    for (const auto note : last_->notes) {
      const bool strict = output.dtype == kFloat32 && !op.tf32;
      EXPECT_TRUE(note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
                  (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !strict))
          << "note " << note << " for " << Describe(output);
    }
    return last_;
  }

  stand_in::PlannedGraph Plan(Conv2d op, const Layer& layer, DType dtype, DType bias,
                              int64_t samples = 8, bool residual = false) {
    op.convolution.window.stride = {layer.stride, layer.stride};
    op.convolution.groups = layer.groups;
    const std::vector<TensorType> operands = {
        {dtype, {samples, layer.channels, layer.size, layer.size}, op.convolution.format},
        {dtype, {layer.filters, layer.channels / layer.groups, layer.kernel, layer.kernel}},
        {bias, {layer.filters}}};
    const auto plan = TryPlan(op, operands, residual);
    EXPECT_TRUE(plan) << "no plan for " << Describe(operands[0]) << " by " << Describe(operands[1]);
    return plan.value_or(stand_in::PlannedGraph{});
  }

  // A relu that must keep NaN is tried, which for these sizes is too slow on a host. Relaxing it
  // leaves cuDNN's graph as it is.
  static Conv2d Unprobed(Conv2d op) {
    op.relaxed = op.activation.kind == ActivationKind::kRelu;
    return op;
  }

  // sm_75 has no bfloat16.
  static cudnnDataType_t Native(DType dtype) {
    if (dtype == kFloat16) return CUDNN_DATA_HALF;
    return dtype == kBFloat16 && GetParam() >= 80 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
  }

  static Conv2d Centred(int64_t kernel, const char* activation) {
    const int64_t side = kernel / 2;
    return Unprobed(
        {{{.padding = {side, side, side, side}}, 1, kChannelsLast}, FindActivation(activation)});
  }

 private:
  std::optional<stand_in::PlannedGraph> last_;
};

TEST_P(PlanTest, EveryLayerOfResNet50IsOneFusedGraph) {
  ASSERT_EQ(ResNet50().size(), 23);
  for (const Layer& layer : ResNet50()) {
    for (const DType dtype : kFloatDTypes) {
      for (const int64_t samples : {1, 32}) {
        const auto plan = Plan(Centred(layer.kernel, "relu"), layer, dtype, dtype, samples);
        EXPECT_EQ(plan.dtype, Native(dtype));
        EXPECT_EQ(plan.operations, 3);
        if (dtype == kFloat16 && samples == 32 && layer.channels > 3) {
          EXPECT_TRUE(UsesTensorCores(plan)) << layer.channels << " to " << layer.filters;
        }
      }
    }
  }
}

TEST_P(PlanTest, EveryDenseLayerOfMobileNetV2KeepsItsDType) {
  ASSERT_EQ(MobileNetV2().size(), 30);
  for (const Layer& layer : MobileNetV2()) {
    if (layer.groups > 1) continue;
    for (const DType dtype : kFloatDTypes) {
      const auto plan = Plan(Centred(layer.kernel, "relu6"), layer, dtype, dtype);
      EXPECT_EQ(plan.dtype, Native(dtype));
      EXPECT_EQ(plan.operations, 2);
    }
  }
}

// The last layers of the blocks of ResNet-50 and ResNet-18, and MobileNetV2's, which have no relu.
TEST_P(PlanTest, AResidualJoinsTheFusedGraph) {
  for (const int64_t stage : {0, 1, 2, 3}) {
    const int64_t size = 56 >> stage;
    const int64_t width = 64 << stage;
    for (const DType dtype : kFloatDTypes) {
      // Widened, the sum goes to our kernel instead.
      const bool fused = dtype == kFloat32 || Native(dtype) != CUDNN_DATA_FLOAT;
      for (const Layer& layer : {Layer{size, width, 4 * width}, {size, width, width, 3}}) {
        const auto plan =
            Plan(Centred(layer.kernel, "relu"), layer, dtype, dtype, stage % 2 == 0 ? 1 : 32, true);
        EXPECT_EQ(plan.dtype, Native(dtype));
        EXPECT_EQ(plan.operations, fused ? 4 : 2);
      }
      const int64_t narrow = std::array{24, 32, 96, 160}[stage];
      const Conv2d linear{{.format = kChannelsLast}};
      EXPECT_EQ(Plan(linear, {size, 6 * narrow, narrow}, dtype, dtype, 8, true).operations,
                fused ? 3 : 2);
    }
  }
}

TEST_P(PlanTest, AResidualThatCudnnCannotAddExactlyIsLeftToOurKernel) {
  const Layer layer{14, 64, 64, 3};
  Conv2d contiguous = Centred(3, "relu");
  contiguous.convolution.format = kContiguous;
  contiguous.relaxed = false;
  for (const auto& plan : {Plan(Centred(3, "silu"), layer, kFloat16, kFloat16, 8, true),
                           Plan(Centred(3, "relu"), layer, kFloat16, kFloat32, 8, true),
                           Plan(contiguous, layer, kFloat16, kFloat16, 8, true)}) {
    EXPECT_EQ(plan.dtype, CUDNN_DATA_FLOAT);
    EXPECT_EQ(plan.operations, 2);
  }
}

TEST_P(PlanTest, GroupsFormatsAndFourSidedPadding) {
  for (const DType dtype : kFloatDTypes) {
    for (const Format format : kFormats) {
      for (const int64_t groups : {1, 2, 10, 30}) {
        const Conv2d op{{{.dilation = {2, 1}, .padding = {0, 1, 2, 3}}, 1, format}};
        EXPECT_EQ(Plan(op, {20, 30, 60, 3, 2, groups}, dtype, dtype).dtype, Native(dtype));
      }
    }
  }
}

TEST_P(PlanTest, WhatCudnnCannotFuseGetsFloat32Sums) {
  const Layer layer{56, 64, 64, 3};
  for (const DType dtype : {kFloat16, kBFloat16}) {
    for (const auto& plan : {Plan(Centred(3, "gelu"), layer, dtype, dtype),
                             Plan(Centred(3, "silu"), layer, dtype, dtype),
                             Plan(Centred(3, "relu"), layer, dtype, kFloat32)}) {
      EXPECT_EQ(plan.dtype, CUDNN_DATA_FLOAT);
      EXPECT_EQ(UsesTensorCores(plan), GetParam() >= 80);
    }
  }
}

TEST_P(PlanTest, Float32GetsTf32OnlyOnRequest) {
  for (const bool tf32 : {false, true}) {
    Conv2d op = Centred(3, "relu");
    op.tf32 = tf32;
    EXPECT_EQ(UsesTensorCores(Plan(op, {56, 64, 64, 3}, kFloat32, kFloat32)),
              tf32 && GetParam() >= 80);
  }
}

TEST_P(PlanTest, RandomGeometriesGetAPlan) {
  Random random(GetParam() + GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 100; ++i) {
    const Call call = RandomCall(Conv2d{}, random.Int(1, 64), random);
    std::vector<TensorType> operands(call.operands.size());
    std::ranges::transform(call.operands, operands.begin(), &Array::type);
    operands[0].dtype = operands[1].dtype;  // As lowering does to a uint8 picture.
    const auto& op = std::get<Conv2d>(call.op);
    const int64_t groups = op.convolution.groups;
    const bool depthwise =
        groups > 1 && operands[1].batch() == groups && operands[1].channels() == 1;
    EXPECT_EQ(TryPlan(op, operands).has_value(), !depthwise) << Describe(call);
  }
}

// Sizes are spread over their whole range, far past what the op suite can compute.
TEST_P(PlanTest, ExtremeGeometriesGetAPlanOrOurKernel) {
  Random random(GetParam() + GTEST_FLAG_GET(random_seed));
  const auto size = [&](int bits) { return random.Int(1, int64_t{1} << random.Int(0, bits)); };
  const auto side = [&] { return size(random.OneIn(8) ? 30 : 6) - 1; };
  int planned = 0;
  for (int i = 0; i < 100; ++i) {
    const Window window{{size(16), size(16)}, {size(6), size(6)}, {side(), side(), side(), side()}};
    const Conv2d op = Unprobed({{window, size(random.OneIn(2) ? 10 : 0)},
                                FindActivation(random.Pick(std::array{"relu", "tanh"}))});
    const Shape weight = {op.convolution.groups * size(7), size(7), size(6), size(6)};
    const Shape input = {size(6), op.convolution.groups * weight[1],
                         (weight[2] - 1) * window.dilation.height + size(9),
                         (weight[3] - 1) * window.dilation.width + size(9)};
    const DType dtype = random.Pick(kFloatDTypes);
    const std::vector<TensorType> operands = {{dtype, input}, {dtype, weight}};
    SCOPED_TRACE(Describe({op, {{operands[0]}, {operands[1]}}}));
    try {
      op.Infer(operands);
    } catch (const Error&) {
      continue;  // The output's size overflows.
    }
    EXPECT_NO_THROW(planned += TryPlan(op, operands).has_value());
  }
  EXPECT_GE(planned, 30);
}

TEST_P(PlanTest, WhatIsTooLargeFor32BitsGetsOurKernel) {
  const TensorType weight{kFloat16, {1, 4, 1, 1}};
  const auto image = [](int64_t width) { return TensorType{kFloat16, {1, 4, 1 << 14, width}}; };
  EXPECT_TRUE(TryPlan({}, std::array{image(1 << 14), weight}));
  EXPECT_FALSE(TryPlan({}, std::array{image(1 << 15), weight}));
  const Window vast{.stride = {kMaxWindowValue, 1}, .padding = {kMaxWindowValue}};
  EXPECT_FALSE(TryPlan({{vast}}, std::array{image(1), weight}));
}

INSTANTIATE_TEST_SUITE_P(, PlanTest, ::testing::Values(75, 80, 89, 90),
                         [](const auto& info) { return "sm_" + std::to_string(info.param); });

}  // namespace
}  // namespace convserve::testing
