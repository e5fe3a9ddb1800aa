#include "server/wire/methods.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "kernels/tensor/error.h"
#include "server/wire/inference.h"
#include "server/wire/metadata.h"
#include "server/wire/ops.h"
#include "server/wire/pictures.h"
#include "server/wire/repository.h"
#include "server/wire/run.h"
#include "server/wire/shared_memory.h"
#include "server/wire/tensor.h"

namespace convserve::wire {
namespace {

// Takes over what a request's `release_` function returns.
std::unique_ptr<v1::Tensor> Require(std::string_view field, v1::Tensor* tensor) {
  if (tensor == nullptr) Refuse("{} is missing; the call needs that tensor", field);
  return std::unique_ptr<v1::Tensor>(tensor);
}

// Any op's request: an input, perhaps with a gradient before it or weights after it.
template <typename Request>
Decoded DecodeOp(Request& request, Resources& resources) {
  constexpr size_t kRankWithoutBatch = std::is_same_v<Request, v1::FoldRequest> ? 2 : 3;
  Work work;
  GraphBuilder builder;
  Values operands;
  bool lifted = false;
  const auto add_input = [&](std::string_view field, v1::Tensor* tensor) {
    auto [type, bytes, fill] = DecodeInput(field, *Require(field, tensor), resources.store);
    lifted = type.shape.size() == kRankWithoutBatch;
    if (lifted) type.shape.insert(type.shape.begin(), 1);
    work.request_bytes += std::ssize(*bytes);
    work.inputs.push_back(std::move(bytes));
    operands.push_back(AddTensor(builder, {std::move(type), nullptr}));
  };
  const auto add_constant = [&](std::string_view field, v1::Tensor* tensor) {
    auto constant = DecodeConstant(field, *Require(field, tensor), resources.store);
    work.request_bytes += std::ssize(constant->bytes);
    operands.push_back(builder.AddConstant(std::move(constant)));
  };

  const bool as_numbers = !request.input().values().empty();
  if constexpr (requires { request.grad(); }) add_input("grad", request.release_grad());
  const bool grad_lifted = lifted;
  add_input("input", request.release_input());
  if (operands.size() == 2 && grad_lifted != lifted) {
    Refuse("grad.shape and input.shape differ in rank; they must be equal");
  }
  if constexpr (requires { request.weight(); }) {
    add_constant("weight", request.release_weight());
    if (request.has_bias()) add_constant("bias", request.release_bias());
  }

  const ValueId result = AddOp(builder, request.attributes(), std::move(operands));
  Output output{builder.type(result), as_numbers};
  if (lifted) output.type.shape.erase(output.type.shape.begin());
  work.graph = std::move(builder).Build({result});
  work.rows = output.type.elements() == 0 ? 0 : work.graph->rows();
  work.reply_bytes = output.ReplyBytes();
  work.encode = [output](std::span<const Buffer> outputs, const v1::Stats& stats) {
    // The responses of all ops have these two fields.
    return Reply()
        .Add(v1::Conv2dResponse::kOutputFieldNumber, output.Encode(outputs[0]))
        .Add(v1::Conv2dResponse::kStatsFieldNumber, Reply(stats));
  };
  return work;
}

Decoded DecodePut(v1::PutTensorRequest& request, Resources& resources) {
  const auto tensor = Require("tensor", request.release_tensor());
  if (!tensor->id().empty()) Refuse("tensor.id is set; PutTensor needs data or values");
  tensor->set_store(true);
  v1::PutTensorResponse response;
  response.set_id(EncodeId(DecodeConstant("tensor", *tensor, resources.store)->id));
  return Answer(response);
}

using google::protobuf::Message;

template <typename Request>
Request RequestOf(Decoded (*)(Request&, Resources&));

template <auto decode>
constexpr Method Make(std::string_view path, std::string_view op, bool takes_tensors = true) {
  using Request = decltype(RequestOf(decode));
  return {path, op, []() -> const Message& { return Request::default_instance(); },
          [](Message& request, Resources& resources) {
            return decode(static_cast<Request&>(request), resources);
          },
          takes_tensors};
}

constexpr auto kMethods = std::to_array<Method>({
    Make<DecodeOp<v1::Conv2dRequest>>("/convserve.v1.ConvService/Conv2d", "conv2d"),
    Make<DecodeOp<v1::QuantizedConv2dRequest>>("/convserve.v1.ConvService/QuantizedConv2d",
                                               "quantized_conv2d"),
    Make<DecodeOp<v1::UnfoldRequest>>("/convserve.v1.ConvService/Unfold", "unfold"),
    Make<DecodeOp<v1::FoldRequest>>("/convserve.v1.ConvService/Fold", "fold"),
    Make<DecodeOp<v1::PadRequest>>("/convserve.v1.ConvService/Pad", "pad"),
    Make<DecodeOp<v1::CloneRequest>>("/convserve.v1.ConvService/Clone", "clone"),
    Make<DecodeOp<v1::ActivationRequest>>("/convserve.v1.ConvService/Activation", "activation"),
    Make<DecodeOp<v1::ActivationBackwardRequest>>("/convserve.v1.ConvService/ActivationBackward",
                                                  "activation_backward"),
    Make<DecodePut>("/convserve.v1.ConvService/PutTensor", "put_tensor"),
    Make<DecodeRun>("/convserve.v1.ConvService/Run", "run"),
    Make<DecodeClassify>("/convserve.v1.ConvService/Classify", "classify"),
    Make<DecodeListModels>("/convserve.v1.ConvService/ListModels", "list_models", false),
    Make<DecodeServerMetadata>("/inference.GRPCInferenceService/ServerMetadata", "server_metadata",
                               false),
    Make<DecodeModelReady>("/inference.GRPCInferenceService/ModelReady", "model_ready", false),
    Make<DecodeModelMetadata>("/inference.GRPCInferenceService/ModelMetadata", "model_metadata",
                              false),
    Make<DecodeModelConfig>("/inference.GRPCInferenceService/ModelConfig", "model_config", false),
    Make<DecodeModelInfer>("/inference.GRPCInferenceService/ModelInfer", "model_infer"),
    Make<DecodeStatistics>("/inference.GRPCInferenceService/ModelStatistics", "model_statistics",
                           false),
    Make<DecodeIndex>("/inference.GRPCInferenceService/RepositoryIndex", "repository_index", false),
    Make<DecodeLoad>("/inference.GRPCInferenceService/RepositoryModelLoad", "repository_model_load",
                     false),
    Make<DecodeUnload>("/inference.GRPCInferenceService/RepositoryModelUnload",
                       "repository_model_unload", false),
    Make<DecodeRegister>("/inference.GRPCInferenceService/SystemSharedMemoryRegister",
                         "shared_memory_register", false),
    Make<DecodeUnregister>("/inference.GRPCInferenceService/SystemSharedMemoryUnregister",
                           "shared_memory_unregister", false),
    Make<DecodeRegions>("/inference.GRPCInferenceService/SystemSharedMemoryStatus",
                        "shared_memory_status", false),
    Make<DecodeCudaUnregister>("/inference.GRPCInferenceService/CudaSharedMemoryUnregister",
                               "cuda_memory_unregister", false),
});

}  // namespace

std::span<const Method> Methods() { return kMethods; }

size_t IndexOf(std::string_view op) {
  return std::ranges::find(kMethods, op, &Method::op) - kMethods.begin();
}

Decoded Method::Parse(google::protobuf::io::ZeroCopyInputStream& bytes,
                      Resources& resources) const {
  const std::unique_ptr<Message> message(request().New());
  if (!message->ParseFromZeroCopyStream(&bytes)) {
    Refuse("the request is not a valid {} message", message->GetTypeName());
  }
  return decode(*message, resources);
}

}  // namespace convserve::wire
