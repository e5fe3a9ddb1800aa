// Whole networks, as the passes and the back end leave them. Nothing is executed.

#include <string>

#include "kernels/graph/lowering.h"
#include "kernels/graph/passes/passes.h"
#include "kernels/runtime/plan.h"
#include "tests/kernels/cuda/stand_in_test.h"

namespace convserve::testing {
namespace {

using enum DType;

// Layers as an exporter writes them, with batch norm apart and silu spelled out.
class Layers : public GraphBuilder {
 public:
  explicit Layers(DType dtype) : dtype_(dtype) {}

  ValueId Picture() { return AddInput({dtype_, {8, 3, 224, 224}}); }

  ValueId Conv(ValueId x, int64_t filters, int64_t kernel, int64_t stride, const char* activation,
               bool depthwise = false) {
    const int64_t groups = depthwise ? filters : 1;
    const int64_t side = kernel / 2;
    const Conv2d op{{{.stride = {stride, stride}, .padding = {side, side, side, side}}, groups}};
    x = AddNode(op, {x, Weight({dtype_, {filters, type(x).channels() / groups, kernel, kernel}})});
    const ValueId shift = Weight({kFloat32, {filters}});
    const std::vector<double> ones(filters, 1);
    x = AddNode(Affine{}, {x, AddDerived({kFloat32, {filters}}, ones), shift});
    return Activate(activation, x);
  }

  ValueId Activate(const std::string& name, ValueId x) {
    if (name == "silu") return AddBinary(*this, BinaryKind::kMultiply, x, Activate("sigmoid", x));
    return name.empty() ? x : AddNode(Activation{FindActivation(name)}, {x});
  }

  ValueId Sum(ValueId a, ValueId b) { return AddBinary(*this, BinaryKind::kAdd, a, b); }

  GraphPointer Classifier(ValueId x) && {
    x = AddReshape(*this, AddGlobalPool(*this, PoolKind::kAverage, x), {8, -1});
    x = AddLinear(*this,
                  {x, Weight({dtype_, {1000, type(x).channels()}}), Weight({dtype_, {1000}})});
    return std::move(*this).Build({x});
  }

 private:
  ValueId Weight(const TensorType& type) {
    return AddConstant(MakeConstant(type, std::string(type.bytes(), 0x3b)));
  }

  DType dtype_;
};

GraphPointer ResNet50(DType dtype) {
  Layers net(dtype);
  ValueId x = net.Conv(net.Picture(), 64, 7, 2, "relu");
  x = net.AddNode(Pool{PoolKind::kMax, {3, 3}, {.stride = {2, 2}, .padding = {1, 1, 1, 1}}}, {x});
  for (const auto [width, blocks] : {std::array{64, 3}, {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int stride = block == 0 && width > 64 ? 2 : 1;
      ValueId y = net.Conv(net.Conv(x, width, 1, 1, "relu"), width, 3, stride, "relu");
      y = net.Conv(y, 4 * width, 1, 1, "");
      x = net.Activate("relu", net.Sum(y, block == 0 ? net.Conv(x, 4 * width, 1, stride, "") : x));
    }
  }
  return std::move(net).Classifier(x);
}

// Each stage is its expansion, filters, blocks, first stride and kernel.
GraphPointer Inverted(DType dtype, const char* activation, bool excites,
                      const std::vector<std::array<int64_t, 5>>& stages) {
  Layers net(dtype);
  ValueId x = net.Conv(net.Picture(), 32, 3, 2, activation);
  for (const auto& [expansion, filters, blocks, stride, kernel] : stages) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t channels = net.type(x).channels();
      const int64_t width = expansion * channels;
      ValueId y = expansion > 1 ? net.Conv(x, width, 1, 1, activation) : x;
      y = net.Conv(y, width, kernel, block == 0 ? stride : 1, activation, true);
      if (excites) {
        const ValueId squeezed =
            net.Conv(AddGlobalPool(net, PoolKind::kAverage, y), channels / 4, 1, 1, activation);
        y = AddBinary(net, BinaryKind::kMultiply, y, net.Conv(squeezed, width, 1, 1, "sigmoid"));
      }
      y = net.Conv(y, filters, 1, 1, "");
      x = block > 0 ? net.Sum(x, y) : y;
    }
  }
  x = net.Conv(x, 1280, 1, 1, activation);
  return std::move(net).Classifier(x);
}

GraphPointer MobileNetV2(DType dtype) {
  return Inverted(dtype, "relu6", false,
                  {{1, 16, 1, 1, 3},
                   {6, 24, 2, 2, 3},
                   {6, 32, 3, 2, 3},
                   {6, 64, 4, 2, 3},
                   {6, 96, 3, 1, 3},
                   {6, 160, 3, 2, 3},
                   {6, 320, 1, 1, 3}});
}

GraphPointer EfficientNetB0(DType dtype) {
  return Inverted(dtype, "silu", true,
                  {{1, 16, 1, 1, 3},
                   {6, 24, 2, 2, 3},
                   {6, 40, 2, 2, 5},
                   {6, 80, 3, 2, 3},
                   {6, 112, 3, 1, 5},
                   {6, 192, 4, 2, 5},
                   {6, 320, 1, 1, 3}});
}

class NetworksTest : public OnStandIns {
 protected:
  // The float32 tensors that nodes write, but for the output, and the float32 plans within steps.
  static int CountFloat32(const Graph& network, Precision precision) {
    const GraphPointer graph = WithPrecision(*Optimise(network), precision);
    int count = 0;
    for (const Node& node : graph->nodes) {
      if (graph->values[node.output].type.dtype == kFloat32 && node.output != graph->outputs[0])
        ++count;
    }
    const auto backend = cuda::MakeBackend(0);
    int plans = 0;
    stand_in::ObservePlans([&](const stand_in::PlannedGraph& plan) {
      ++plans;
      if (plan.dtype == CUDNN_DATA_FLOAT) ++count;
    });
    Compile(*graph, 8, *backend->OpenStream());
    stand_in::ObservePlans(nullptr);
    EXPECT_GE(plans, 20);
    EXPECT_EQ(backend->fallbacks().count(Fallback::kConvolution), 0);
    return count;
  }
};

TEST_F(NetworksTest, FastKeepsFloat16Throughout) {
  for (const auto network : {ResNet50, MobileNetV2, EfficientNetB0}) {
    EXPECT_EQ(CountFloat32(*network(kFloat16), Precision::kFast), 0);
  }
}

TEST_F(NetworksTest, Float16LeavesFloat32AtTheEdgesAlone) {
  EXPECT_EQ(CountFloat32(*EfficientNetB0(kFloat32), Precision::kFloat16), 0);
}

TEST_F(NetworksTest, ExactWidensWhatWouldRoundTwice) {
  EXPECT_GT(CountFloat32(*EfficientNetB0(kFloat16), Precision::kExact), 20);
}

}  // namespace
}  // namespace convserve::testing
