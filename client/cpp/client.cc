#include "convserve/client.h"

#include <absl/strings/str_join.h>

#include <utility>
#include <vector>

#include "client/cpp/connection.h"
#include "client/cpp/messages.h"
#include "convserve/v1/convserve.grpc.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace convserve::client {
namespace {

using Service = v1::ConvService::Stub;
using HealthService = grpc::health::v1::Health::Stub;

template <typename Stub, typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <typename Stub, typename Request, typename Response>
Response Call(const Connection& connection, Method<Stub, Request, Response> method,
              const Request& request, const std::vector<Operand>& operands, Timeout timeout) {
  Response response;
  connection.Call(request, operands, timeout,
                  [&](const Connection::Channel& channel, grpc::ClientContext& context) {
                    return (Stub(channel).*method)(&context, request, &response);
                  });
  return response;
}

template <typename Request, typename Response>
Result RunOp(const Connection& connection, Method<Service, Request, Response> method,
             const Request& request, const std::vector<Operand>& operands, Timeout timeout) {
  Response response = Call(connection, method, request, operands, timeout);
  return {Decode(*response.mutable_output()), Decode(response.stats())};
}

template <typename Request>
std::vector<Operand> ConvolutionOperands(const Tensor& input, const Tensor& weight,
                                         const std::optional<Tensor>& bias, Request& request) {
  std::vector<Operand> operands = {{&input, request.mutable_input()},
                                   {&weight, request.mutable_weight()}};
  if (bias) operands.push_back({&*bias, request.mutable_bias()});
  return operands;
}

}  // namespace

std::string ToString(const TensorSpec& spec) {
  return spec.name + ": " + std::string(Name(spec.dtype)) + " [" + absl::StrJoin(spec.shape, ", ") +
         "]";
}

Client::Client(const std::string& addresses, const Access& access)
    : connection_(std::make_shared<Connection>(addresses, access)) {}

Client::Client(std::shared_ptr<const Connection> connection) : connection_(std::move(connection)) {}

Client Client::WithPriority(Priority priority) const {
  const auto connection = std::make_shared<Connection>(*connection_);
  connection->set_priority(priority);
  return Client(connection);
}

ServerInfo Client::Info(Timeout timeout) const {
  return Decode(Call(*connection_, &Service::GetServerInfo, {}, {}, timeout));
}

bool Client::Health(Timeout timeout) const {
  return Call(*connection_, &HealthService::Check, {}, {}, timeout).status() ==
         grpc::health::v1::HealthCheckResponse::SERVING;
}

Tensor Client::Put(const Tensor& tensor, Timeout timeout) const {
  Tensor stored = tensor;
  stored.id_.clear();
  v1::PutTensorRequest request;
  const std::vector<Operand> operands = {{&stored, request.mutable_tensor()}};
  stored.id_ = Call(*connection_, &Service::PutTensor, request, operands, timeout).id();
  return stored;
}

Result Client::Conv2d(const Tensor& input, const Tensor& weight, const Conv2dOptions& options,
                      Timeout timeout) const {
  v1::Conv2dRequest request;
  Encode(options, *request.mutable_attributes());
  return RunOp(*connection_, &Service::Conv2d, request,
               ConvolutionOperands(input, weight, options.bias, request), timeout);
}

Result Client::QuantizedConv2d(const Tensor& input, const Tensor& weight,
                               const QuantizedConv2dOptions& options, Timeout timeout) const {
  v1::QuantizedConv2dRequest request;
  Encode(options, *request.mutable_attributes());
  return RunOp(*connection_, &Service::QuantizedConv2d, request,
               ConvolutionOperands(input, weight, options.bias, request), timeout);
}

Result Client::Unfold(const Tensor& input, const UnfoldOptions& options, Timeout timeout) const {
  v1::UnfoldRequest request;
  Encode(options, *request.mutable_attributes());
  return RunOp(*connection_, &Service::Unfold, request, {{&input, request.mutable_input()}},
               timeout);
}

Result Client::Fold(const Tensor& input, const FoldOptions& options, Timeout timeout) const {
  v1::FoldRequest request;
  Encode(options, *request.mutable_attributes());
  return RunOp(*connection_, &Service::Fold, request, {{&input, request.mutable_input()}}, timeout);
}

Result Client::Pad(const Tensor& input, const PadOptions& options, Timeout timeout) const {
  v1::PadRequest request;
  Encode(options, *request.mutable_attributes());
  return RunOp(*connection_, &Service::Pad, request, {{&input, request.mutable_input()}}, timeout);
}

Result Client::Clone(const Tensor& input, const CloneOptions& options, Timeout timeout) const {
  v1::CloneRequest request;
  Encode(options, *request.mutable_attributes());
  return RunOp(*connection_, &Service::Clone, request, {{&input, request.mutable_input()}},
               timeout);
}

Result Client::Activation(const Tensor& input, const ActivationFunction& function,
                          const ActivationOptions& options, Timeout timeout) const {
  v1::ActivationRequest request;
  Encode(options, *request.mutable_attributes());
  Encode(function, *request.mutable_attributes()->mutable_activation());
  return RunOp(*connection_, &Service::Activation, request, {{&input, request.mutable_input()}},
               timeout);
}

Result Client::ActivationBackward(const Tensor& grad, const Tensor& input,
                                  const ActivationFunction& function,
                                  const ActivationBackwardOptions& options, Timeout timeout) const {
  v1::ActivationBackwardRequest request;
  Encode(options, *request.mutable_attributes());
  Encode(function, *request.mutable_attributes()->mutable_activation());
  return RunOp(*connection_, &Service::ActivationBackward, request,
               {{&grad, request.mutable_grad()}, {&input, request.mutable_input()}}, timeout);
}

std::vector<Model> Client::Models(Timeout timeout) const {
  const v1::ListModelsResponse response = Call(*connection_, &Service::ListModels, {}, {}, timeout);
  std::vector<Model> models;
  for (const v1::Model& model : response.models()) models.push_back(Decode(model));
  return models;
}

std::vector<Class> Client::Classify(const std::string& model, const std::string& picture,
                                    const ClassifyOptions& options, Timeout timeout) const {
  v1::ClassifyRequest request;
  request.set_model(model);
  request.set_version(options.version);
  request.set_picture(picture);
  request.set_top(options.top);
  const v1::ClassifyResponse response =
      Call(*connection_, &Service::Classify, request, {}, timeout);
  std::vector<Class> classes;
  for (const v1::Class& one : response.classes())
    classes.push_back({one.index(), one.label(), one.score()});
  return classes;
}

std::map<int64_t, std::string> Client::Labels(const Model& model, Timeout timeout) const {
  v1::ListModelsRequest request;
  request.set_labels_of(model.name);
  const v1::ListModelsResponse response =
      Call(*connection_, &Service::ListModels, request, {}, timeout);
  for (const v1::Model& listed : response.models()) {
    for (const v1::Model& row : listed.versions()) {
      if (row.name() != model.name || row.version() != model.version) continue;
      return {row.labels().begin(), row.labels().end()};
    }
  }
  return {};
}

RunResult Client::Run(const std::string& model, const NamedTensors& inputs, Timeout timeout) const {
  return RunVersion(model, "", inputs, timeout);
}

RunResult Client::RunVersion(const std::string& model, const std::string& version,
                             const NamedTensors& inputs, Timeout timeout) const {
  v1::RunRequest request;
  request.set_model(model);
  request.set_version(version);
  // A map may move its entries as it grows.
  for (const auto& [name, tensor] : inputs) (*request.mutable_inputs())[name];
  std::vector<Operand> operands;
  for (auto& [name, field] : *request.mutable_inputs()) {
    operands.push_back({&inputs.at(name), &field});
  }
  v1::RunResponse response = Call(*connection_, &Service::Run, request, operands, timeout);
  RunResult result{.stats = Decode(response.stats())};
  for (auto& [name, output] : *response.mutable_outputs()) {
    result.outputs.emplace(name, Decode(output));
  }
  return result;
}

}  // namespace convserve::client
