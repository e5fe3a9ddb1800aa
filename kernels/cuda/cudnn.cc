#include "kernels/cuda/cudnn.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cuda/descriptor.h"
#include "kernels/cuda/device/launchers.h"
#include "kernels/cuda/runtime.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {
namespace {

// From kSum on they are virtual: float32, and never in memory.
enum TensorId : int64_t {
  kInput = 1,
  kWeight,
  kOutput,
  kBias,
  kResidual,
  kSum,
  kWithResidual,
  kBiasedSum
};

cudnnDataType_t TypeOf(DType dtype) {
  if (dtype == DType::kFloat32) return CUDNN_DATA_FLOAT;
  return dtype == DType::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

Descriptor Describe(TensorId id, const TensorType& type) {
  const bool is_virtual = id >= kSum;
  const int64_t row = type.width() * type.channels();
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{id})
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, is_virtual ? CUDNN_DATA_FLOAT : TypeOf(type.dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, std::vector(type.shape.begin(), type.shape.end()))
      .Set(CUDNN_ATTR_TENSOR_STRIDES,
           std::vector<int64_t>{type.height() * row, 1, row, type.channels()})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kVectorBytes})
      .Finalize();
}

Descriptor Describe(const Geometry& geometry) {
  const auto& [height, width] = geometry;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, std::vector{height.stride, width.stride})
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, std::vector{height.dilation, width.dilation})
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, std::vector{height.before, width.before})
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, std::vector{height.after, width.after})
      .Finalize();
}

// Not finalized, so that a second operand can be added.
Descriptor Pointwise(cudnnPointwiseMode_t mode, const Descriptor& from, const Descriptor& to) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.Set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    // cuDNN 9 calls these deprecated, but its documentation still asks for them.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    function.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, 1,
                 std::array{CUDNN_PROPAGATE_NAN}.data());
#pragma GCC diagnostic pop
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.Finalize())
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, from)
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, to);
}

std::vector<Descriptor> Operations(const CudnnConvolution& convolution) {
  const TensorType& output = convolution.output;
  Descriptor sum = Describe(convolution.bias_offset ? kSum : kOutput, output);
  std::vector operations = {
      Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
          .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, Describe(kInput, convolution.input))
          .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, Describe(kWeight, convolution.weight))
          .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, sum)
          .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, Describe(convolution.geometry))
          .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
          .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
          .Finalize()};
  if (!convolution.bias_offset) return operations;

  // Only with the residual ahead of the bias is the engine precompiled.
  if (convolution.residual) {
    const Descriptor alone = std::exchange(sum, Describe(kWithResidual, output));
    operations.push_back(Pointwise(CUDNN_POINTWISE_ADD, alone, sum)
                             .Set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, Describe(kResidual, output))
                             .Finalize());
  }
  const Descriptor biased = Describe(convolution.relu ? kBiasedSum : kOutput, output);
  const Descriptor bias = Describe(kBias, {output.dtype, {1, output.channels(), 1, 1}});
  operations.push_back(Pointwise(CUDNN_POINTWISE_ADD, sum, biased)
                           .Set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, bias)
                           .Finalize());
  if (convolution.relu) {
    operations.push_back(
        Pointwise(CUDNN_POINTWISE_RELU_FWD, biased, Describe(kOutput, output)).Finalize());
  }
  return operations;
}

// The engine's numerical notes, if it is acceptable. Notes are allowed by name, so that one which a
// later cuDNN adds is refused.
std::optional<std::vector<cudnnBackendNumericalNote_t>> Accept(const Descriptor& config,
                                                               bool tensor_cores) {
  const Descriptor engine =
      config.GetDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
  const auto is_exact = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && tensor_cores);
  };
  auto notes = engine.Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                       CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto behaviour = engine.Get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  if (!std::ranges::all_of(notes, is_exact) ||
      std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0) {
    return std::nullopt;
  }
  return notes;
}

// Some engines expand the whole input, which could make a request too large that need not be.
int64_t MostWorkspace(const CudnnConvolution& convolution) {
  return (int64_t{32} << 20) +
         4 * (convolution.input.bytes() + convolution.weight.bytes() + convolution.output.bytes());
}

}  // namespace

int64_t CudnnConvolution::packed_bytes() const {
  return bias_offset ? *bias_offset + weight.shape[0] * SizeOf(weight.dtype) : weight.bytes();
}

void CudnnConvolution::AddTo(Hasher& hasher) const {
  const auto& [x, w, y, its_geometry, offset, adds, activates, cores, keeps] = *this;
  hasher.Add(x, w, y, its_geometry, offset, adds, activates, cores, activates && keeps);
}

std::string ToString(const CudnnConvolution& convolution) {
  return fmt::format("{} by {}", convserve::ToString(convolution.input),
                     convserve::ToString(convolution.weight.shape));
}

void Cudnn::Execute(const CudnnPlan& plan, const CudnnConvolution& convolution,
                    const StepArguments& arguments) const {
  auto* packed = const_cast<std::byte*>(arguments.packed);
  std::vector<int64_t> ids = {kInput, kWeight, kOutput};
  std::vector<void*> pointers = {const_cast<std::byte*>(arguments.inputs[0]), packed,
                                 arguments.output};
  if (convolution.bias_offset) {
    ids.push_back(kBias);
    pointers.push_back(packed + *convolution.bias_offset);
  }
  if (convolution.residual) {
    ids.push_back(kResidual);
    pointers.push_back(const_cast<std::byte*>(arguments.inputs[1]));
  }
  Descriptor bound(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  bound.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(arguments.scratch))
      .Finalize();
  Check(cudnnBackendExecute(get(), plan.descriptor.get(), bound.get()), "starting a convolution");
}

Cudnn::Cudnn(cudaStream_t stream) {
  cudnnHandle_t handle = nullptr;
  Check(cudnnCreate(&handle), "starting cuDNN");
  handle_ = {handle, [](cudnnHandle_t unused) {
               const auto lock = LockOutCaptures();
               cudnnDestroy(unused);
             }};
  Check(cudnnSetStream(handle, stream), "starting cuDNN");
}

std::string Cudnn::Version() {
  const size_t version = cudnnGetVersion();
  return fmt::format("{}.{}.{}", version / 10'000, version / 100 % 100, version % 100);
}

Offers::Offers(const Cudnn& cudnn, CudnnConvolution convolution)
    : handle_(cudnn.get()), convolution_(std::move(convolution)) {
  graph_.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle_)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, Operations(convolution_));
  if (graph_.TryFinalize()) modes_ = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
}

std::optional<CudnnPlan> Offers::Next() {
  while (!configs_.empty() || !modes_.empty()) {
    if (configs_.empty()) {
      Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      heuristic.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
          .Set(CUDNN_ATTR_ENGINEHEUR_MODE, modes_.front());
      modes_.pop_front();
      if (!heuristic.TryFinalize()) continue;
      std::ranges::move(heuristic.GetDescriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                 CUDNN_BACKEND_ENGINECFG_DESCRIPTOR),
                        std::back_inserter(configs_));
      continue;
    }
    const Descriptor config = std::move(configs_.front());
    configs_.pop_front();
    ++rank_;
    const auto notes = Accept(config, convolution_.tensor_cores);
    if (!notes) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_)
        .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    if (!plan.TryFinalize()) continue;
    const int64_t workspace = plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0);
    if (workspace > MostWorkspace(convolution_)) continue;
    return CudnnPlan{plan, rank_, workspace,
                     std::ranges::count(*notes, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP) > 0};
  }
  return std::nullopt;
}

}  // namespace convserve::cuda
