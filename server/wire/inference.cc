#include "server/wire/inference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"
#include "server/wire/model.h"

namespace convserve::wire {
namespace {

using Request = inference::ModelInferRequest;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

constexpr const char* kPlatform = "onnx_onnxv1";

// What a class's text takes at most, and what sorting takes for each element of a sample.
constexpr int64_t kClassBytes = 80;
constexpr int64_t kSortBytes = 16;

struct Datatype {
  const char* name;
  inference::DataType config;
};

// In the order of DType.
constexpr auto kDatatypes = std::to_array<Datatype>({{"FP32", inference::TYPE_FP32},
                                                     {"FP16", inference::TYPE_FP16},
                                                     {"BF16", inference::TYPE_BF16},
                                                     {"INT8", inference::TYPE_INT8},
                                                     {"UINT8", inference::TYPE_UINT8},
                                                     {"INT32", inference::TYPE_INT32},
                                                     {"INT64", inference::TYPE_INT64},
                                                     {"BOOL", inference::TYPE_BOOL}});

const Datatype& DatatypeOf(DType dtype) { return kDatatypes.at(static_cast<size_t>(dtype)); }

template <typename Message>
void Describe(const std::string& name, const TensorType& type, Message& message) {
  message.set_name(name);
  message.set_datatype(DatatypeOf(type.dtype).name);
  message.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}

template <typename Message>
void Configure(const Model::Port& port, bool batched, Message& message) {
  message.set_name(port.name);
  message.set_data_type(DatatypeOf(port.type.dtype).config);
  message.mutable_dims()->Add(port.type.shape.begin() + (batched ? 1 : 0), port.type.shape.end());
}

// Other parameters are hints, but to ignore this one would leave the caller reading stale memory.
void RefuseSharedMemory(const std::string& field, const Parameters& parameters) {
  if (parameters.contains("shared_memory_region")) {
    Refuse("{} names a shared memory region; tensors must travel in the messages", field);
  }
}

// In Triton 1 is the highest, and 0 means the default.
Priority PriorityOf(const Parameters& parameters) {
  const auto found = parameters.find("priority");
  if (found == parameters.end()) return Priority::kNormal;
  const inference::InferParameter& given = found->second;
  if (!given.has_uint64_param() && !(given.has_int64_param() && given.int64_param() >= 0)) {
    Refuse("the parameter priority must be an integer from 0 up");
  }
  const uint64_t level = given.has_uint64_param() ? given.uint64_param() : given.int64_param();
  return level == 1 ? Priority::kHigh : level <= 2 ? Priority::kNormal : Priority::kLow;
}

TensorType DecodeType(const std::string& field, const Request::InferInputTensor& tensor) {
  const auto* found = std::ranges::find(kDatatypes, tensor.datatype(), &Datatype::name);
  if (found == kDatatypes.end()) {
    Refuse("{}.datatype is {}; expected FP32, FP16, BF16, INT8, UINT8, INT32, INT64 or BOOL", field,
           Quoted(tensor.datatype()));
  }
  TensorType type{static_cast<DType>(found - kDatatypes.begin()),
                  {tensor.shape().begin(), tensor.shape().end()}};
  CheckSize(field, type);
  return type;
}

std::string DecodeContents(const std::string& field, const inference::InferTensorContents& contents,
                           const TensorType& type) {
  const auto bytes = [&](std::string_view list, const auto& numbers) {
    if (numbers.size() != type.elements()) {
      Refuse("{}.contents.{} has {} numbers, but shape {} holds {}", field, list, numbers.size(),
             ToString(type.shape), type.elements());
    }
    if (SizeOf(type.dtype) == sizeof(numbers[0])) {
      return std::string(reinterpret_cast<const char*>(numbers.data()), type.bytes());
    }
    return NumbersToBytes(field, std::vector<double>(numbers.begin(), numbers.end()), type.dtype);
  };
  switch (type.dtype) {
    case DType::kFloat32: return bytes("fp32_contents", contents.fp32_contents());
    case DType::kInt8:
    case DType::kInt32: return bytes("int_contents", contents.int_contents());
    case DType::kInt64: return bytes("int64_contents", contents.int64_contents());
    case DType::kBool: return bytes("bool_contents", contents.bool_contents());
    case DType::kUInt8: return bytes("uint_contents", contents.uint_contents());
    default: Refuse("{} is {}, which travels only in raw_input_contents", field, Name(type.dtype));
  }
}

std::map<std::string, Input> DecodeInputs(Request& request) {
  const int raws = request.raw_input_contents_size();
  if (raws != 0 && raws != request.inputs_size()) {
    Refuse("raw_input_contents has {} entries, but inputs has {}", raws, request.inputs_size());
  }
  std::map<std::string, Input> inputs;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const auto& tensor = request.inputs(i);
    const std::string field = fmt::format("inputs[{}]", Quoted(tensor.name()));
    RefuseSharedMemory(field, tensor.parameters());
    const TensorType type = DecodeType(field, tensor);
    if (raws != 0 && tensor.contents().ByteSizeLong() > 0) {
      Refuse("{} has contents beside raw_input_contents; give one", field);
    }
    auto bytes = std::make_shared<const std::string>(
        raws != 0 ? std::move(*request.mutable_raw_input_contents(i))
                  : DecodeContents(field, tensor.contents(), type));
    if (std::ssize(*bytes) != type.bytes()) {
      Refuse("{} has {} bytes, which does not match the size of {}: {} bytes", field, bytes->size(),
             ToString(type), type.bytes());
    }
    if (!inputs.emplace(tensor.name(), Input{type, std::move(bytes)}).second) {
      Refuse("{} is given twice", field);
    }
  }
  return inputs;
}

// An output to send back.
struct Wanted {
  size_t index;
  TensorType type;
  int64_t classes = 0;  // for each row; with 0, the tensor itself
  int64_t rows = 1;
};

int64_t ClassesOf(const std::string& field, const Parameters& parameters) {
  const auto found = parameters.find("classification");
  if (found == parameters.end()) return 0;
  if (found->second.int64_param() < 1) {
    Refuse("{} has a classification parameter that is no int64 above 0", field);
  }
  return found->second.int64_param();
}

std::vector<Wanted> DecodeOutputs(const Request& request, const Model& model,
                                  const std::vector<TensorType>& types) {
  std::vector<Wanted> outputs;
  for (size_t i = 0; request.outputs().empty() && i < types.size(); ++i) {
    outputs.push_back({i, types[i]});
  }
  std::set<size_t> seen;
  for (const auto& output : request.outputs()) {
    const std::string field = fmt::format("outputs[{}]", Quoted(output.name()));
    RefuseSharedMemory(field, output.parameters());
    const size_t index = FindPort("output", model.outputs(), output.name());
    if (!seen.insert(index).second) Refuse("{} is asked for twice", field);
    const TensorType& type = types[index];
    const int64_t scores = model.batched() ? type.row_elements() : type.elements();
    outputs.push_back({index, type, std::min(ClassesOf(field, output.parameters()), scores),
                       model.batched() ? type.batch() : 1});
  }
  return outputs;
}

// A tensor of BYTES, in which each text follows its length.
std::string Classify(const Wanted& output, const std::byte* data) {
  std::string texts;
  for (int64_t row = 0; row < output.rows; ++row) {
    const TensorType type{output.type.dtype, {output.type.elements() / output.rows}};
    const std::vector<double> scores = ToNumbers({type, data + row * type.bytes()});
    std::vector<int64_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + output.classes, {}, [&](int64_t i) {
      return std::pair(std::isnan(scores[i]) ? HUGE_VAL : -scores[i], i);
    });
    for (const int64_t i : std::span(order).first(output.classes)) {
      const std::string text = fmt::format("{:.{}f}:{}", scores[i], IsFloat(type.dtype) ? 6 : 0, i);
      const auto length = static_cast<uint32_t>(text.size());
      texts.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
    }
  }
  return texts;
}

}  // namespace

Decoded DecodeServerMetadata(inference::ServerMetadataRequest& /*request*/,
                             Resources& /*resources*/) {
  inference::ServerMetadataResponse response;
  response.set_name("convserve");
  response.set_version(CONVSERVE_VERSION);
  response.add_extensions("classification");
  response.add_extensions("model_configuration");
  return Answer(response);
}

Decoded DecodeModelReady(inference::ModelReadyRequest& request, Resources& resources) {
  inference::ModelReadyResponse response;
  try {
    resources.models.Find(request.name(), request.version());
    response.set_ready(true);
  } catch (const Error&) {
    response.set_ready(false);  // The protocol has no place for the reason.
  }
  return Answer(response);
}

Decoded DecodeModelMetadata(inference::ModelMetadataRequest& request, Resources& resources) {
  const Models::Entry& entry = resources.models.Find(request.name(), request.version());
  inference::ModelMetadataResponse response;
  response.set_name(request.name());
  response.add_versions(entry.version);
  response.set_platform(kPlatform);
  for (const auto& [name, type] : entry.model->inputs())
    Describe(name, type, *response.add_inputs());
  for (const auto& [name, type] : entry.model->outputs()) {
    Describe(name, type, *response.add_outputs());
  }
  return Answer(response);
}

Decoded DecodeModelConfig(inference::ModelConfigRequest& request, Resources& resources) {
  const Model& model = *resources.models.Find(request.name(), request.version()).model;
  inference::ModelConfigResponse response;
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(request.name());
  config.set_platform(kPlatform);
  config.set_max_batch_size(model.batched() ? resources.max_batch : 0);
  for (const auto& port : model.inputs()) Configure(port, model.batched(), *config.add_input());
  for (const auto& port : model.outputs()) Configure(port, model.batched(), *config.add_output());
  return Answer(response);
}

Decoded DecodeModelInfer(Request& request, Resources& resources) {
  resources.subject.model = request.model_name().substr(0, Subject::kLongest);
  resources.subject.id = request.id().substr(0, Subject::kLongest);
  resources.subject.priority = PriorityOf(request.parameters());
  const Models::Entry& entry = resources.models.Find(request.model_name(), request.model_version());
  const Model& model = *entry.model;
  Work work;
  const auto bound = BindModel(model, DecodeInputs(request), resources, work);
  if (!bound) return std::nullopt;
  const std::vector<TensorType>& types = *bound;
  for (const TensorType& type : types) work.reply_bytes += type.bytes();

  inference::ModelInferResponse header;
  header.set_model_name(request.model_name());
  header.set_model_version(entry.version);
  header.set_id(request.id());
  work.reply_bytes += 2 * std::ssize(request.id());
  std::vector<Wanted> outputs = DecodeOutputs(request, model, types);
  for (const auto& [index, type, classes, rows] : outputs) {
    auto& message = *header.add_outputs();
    const Shape top = model.batched() ? Shape{rows, classes} : Shape{classes};
    Describe(model.outputs()[index].name, classes == 0 ? type : TensorType{type.dtype, top},
             message);
    if (classes == 0) continue;
    message.set_datatype("BYTES");
    work.reply_bytes += 2 * rows * classes * kClassBytes +
                        type.elements() / std::max<int64_t>(rows, 1) * kSortBytes;
  }
  CheckOutputBytes(work.reply_bytes);
  work.encode = [header = Reply(header), outputs = std::move(outputs)](
                    std::span<const Buffer> buffers, const v1::Stats& /*stats*/) {
    Reply reply = header;
    for (const Wanted& output : outputs) {
      const Buffer& bytes = buffers[output.index];
      reply.Add(inference::ModelInferResponse::kRawOutputContentsFieldNumber,
                output.classes > 0 ? Reply(Classify(output, bytes.get()))
                                   : Reply(bytes, output.type.bytes()));
    }
    return reply;
  };
  return work;
}

}  // namespace convserve::wire
