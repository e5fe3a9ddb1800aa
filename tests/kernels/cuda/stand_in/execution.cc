#include "tests/kernels/cuda/stand_in/execution.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "kernels/tensor/element.h"
#include "tests/kernels/cuda/stand_in/convolve.h"

namespace convserve::stand_in {
namespace {

using Numbers = std::vector<int64_t>;

void Require(bool condition, const char* reason) {
  if (!condition) throw std::invalid_argument(reason);
}

int64_t IdOf(const Record& tensor) { return tensor.One<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }
Numbers ShapeOf(const Record& tensor) { return tensor.All<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS); }
bool IsVirtual(const Record& tensor) { return tensor.One<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL); }

DType DTypeOf(const Record& tensor) {
  static const std::map<cudnnDataType_t, DType> kDTypes = {{CUDNN_DATA_FLOAT, DType::kFloat32},
                                                           {CUDNN_DATA_HALF, DType::kFloat16},
                                                           {CUDNN_DATA_BFLOAT16, DType::kBFloat16}};
  return kDTypes.at(tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE));
}

// Calls `visit(element)` for each of a tensor in memory, in N, C, H, W order.
template <typename Visitor>
void ForEachElement(const Record& tensor, void* data, const Visitor& visit) {
  const Numbers shape = ShapeOf(tensor);
  const Numbers strides = tensor.All<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
  VisitDType(DTypeOf(tensor), [&]<typename T>(std::type_identity<T>) {
    for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
      T* at = static_cast<T*>(data) + plane / shape[1] * strides[0] + plane % shape[1] * strides[1];
      for (int64_t y = 0; y < shape[2]; ++y) {
        for (int64_t x = 0; x < shape[3]; ++x) visit(at[y * strides[2] + x * strides[3]]);
      }
    }
  });
}

// The tensors of one execution, by id.
class Tensors {
 public:
  explicit Tensors(std::map<int64_t, void*> pointers) : pointers_(std::move(pointers)) {}

  Operand Read(const Record& tensor) const {
    if (IsVirtual(tensor)) return virtual_.at(IdOf(tensor));
    Operand operand{ShapeOf(tensor)};
    ForEachElement(tensor, pointers_.at(IdOf(tensor)),
                   [&](auto element) { operand.values.push_back(Convert<float>(element)); });
    return operand;
  }

  void Write(const Record& tensor, std::vector<float> values) {
    if (IsVirtual(tensor)) {
      VisitDType(DTypeOf(tensor), [&]<typename T>(std::type_identity<T>) {
        for (float& value : values) value = Convert<float>(Convert<T>(value));
      });
      virtual_[IdOf(tensor)] = {ShapeOf(tensor), std::move(values)};
      return;
    }
    size_t next = 0;
    ForEachElement(tensor, pointers_.at(IdOf(tensor)),
                   [&]<typename T>(T& element) { element = Convert<T>(values.at(next++)); });
  }

 private:
  std::map<int64_t, void*> pointers_;
  std::map<int64_t, Operand> virtual_;
};

void RunConvolution(const Record& operation, const Engine& engine, Tensors& tensors) {
  Require(operation.One<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA) == 1 &&
              operation.One<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA) == 0,
          "only alpha 1 and beta 0 are stood in for");
  Operand x = tensors.Read(operation.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
  Operand w = tensors.Read(operation.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
  if (const auto observer = Locked()->convolution_observer) observer(x, w);
  if (engine.cuts_to_tf32) {
    for (Operand* operand : {&x, &w}) {
      for (float& value : operand->values) value = BitCast<float>(BitCast<int>(value) & ~0x1fff);
    }
  }
  const Record& y = operation.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
  const Record& window = operation.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  Require(window.One<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                  CUDNN_CROSS_CORRELATION &&
              window.One<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
          "only cross-correlation in float32 is stood in for");
  const size_t terms = w.values.size() / w.shape[0];
  for (size_t i = terms; engine.quirks.wrong && i <= w.values.size(); i += terms)
    w.values[i - 1] = 0;
  tensors.Write(y, Convolve(x, w,
                            {window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                             window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                             window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)},
                            ShapeOf(y)));
}

// cuDNN 9 calls the attribute for NaN deprecated, but its documentation still asks for it.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

void RunPointwise(const Record& operation, const Engine& engine, Tensors& tensors) {
  const auto mode = operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                        .One<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  Operand x = tensors.Read(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    Require(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                .values.contains(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION),
            "a relu does not say what becomes of NaN");
    for (float& value : x.values) {
      if (!std::isnan(value) || engine.quirks.loses_nan) value = std::fmax(value, 0.0F);
    }
  } else {
    Require(mode == CUDNN_POINTWISE_ADD, "only add and relu are stood in for");
    const Operand b = tensors.Read(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    const bool is_bias = b.shape == Numbers{1, x.shape[1], 1, 1};
    Require(is_bias || b.shape == x.shape, "an addend is neither a bias nor of the sum's shape");
    const int64_t run = is_bias ? x.shape[2] * x.shape[3] : 1;
    for (size_t i = 0; i < x.values.size(); ++i) x.values[i] += b.values[i / run % b.values.size()];
  }
  tensors.Write(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), std::move(x.values));
}

std::span<std::byte> BytesOf(const Record& tensor, void* data) {
  const Numbers shape = ShapeOf(tensor);
  const Numbers strides = tensor.All<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  const auto alignment = tensor.One<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  Require(reinterpret_cast<intptr_t>(data) % alignment == 0, "a tensor is misaligned");
  return {static_cast<std::byte*>(data), static_cast<size_t>((last + 1) * SizeOf(DTypeOf(tensor)))};
}

}  // namespace

std::vector<Allocation> Locate(const Locked& gpu, std::vector<std::span<std::byte>> ranges) {
  std::ranges::sort(ranges, {}, &std::span<std::byte>::data);
  std::vector<Allocation> allocations;
  const std::byte* end = nullptr;
  for (const auto range : ranges) {
    const auto allocation = gpu->Find(range.data(), range.size(), current_gpu);
    Require(allocation.has_value(), "a tensor or the workspace is not in device memory");
    Require(std::greater_equal()(range.data(), end), "tensors or the workspace overlap");
    end = range.data() + range.size();
    allocations.push_back(*allocation);
  }
  return allocations;
}

Work Execution(const Locked& gpu, const Record& graph, const Engine& engine,
               const Record& variant_pack) {
  const Numbers ids = variant_pack.All<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto data = variant_pack.All<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  std::map<int64_t, void*> pointers;
  for (size_t i = 0; i < ids.size(); ++i) pointers[ids[i]] = data.at(i);

  const auto& operations = graph.links.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  std::vector<std::span<std::byte>> ranges;
  size_t in_memory = 0;
  // Both are only read, so a residual may be the convolution's input.
  const auto is_input = [&](std::span<std::byte> range) {
    const Record& x = operations.at(0)->Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
    return range.data() == pointers.at(IdOf(x)) && range.size() == BytesOf(x, range.data()).size();
  };
  for (const auto& operation : operations) {
    for (const auto& [name, linked] : operation->links) {
      const Record& tensor = *linked.at(0);
      if (tensor.type != CUDNN_BACKEND_TENSOR_DESCRIPTOR || IsVirtual(tensor)) continue;
      Require(pointers.contains(IdOf(tensor)), "a tensor has no pointer");
      ++in_memory;
      const auto range = BytesOf(tensor, pointers[IdOf(tensor)]);
      if (name != CUDNN_ATTR_OPERATION_POINTWISE_BDESC || !is_input(range)) ranges.push_back(range);
    }
  }
  Require(in_memory == ids.size(), "a pointer has no tensor");
  const std::span workspace(variant_pack.One<std::byte*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                            engine.workspace_bytes);
  if (!workspace.empty()) ranges.push_back(workspace);

  const auto run = [=] {
    std::ranges::fill(workspace, std::byte{0xff});
    Tensors tensors(pointers);
    for (const auto& operation : operations) {
      if (operation->type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
        RunConvolution(*operation, engine, tensors);
      } else {
        RunPointwise(*operation, engine, tensors);
      }
    }
  };
  return {run, Locate(gpu, ranges), engine.quirks.microseconds};
}

}  // namespace convserve::stand_in
