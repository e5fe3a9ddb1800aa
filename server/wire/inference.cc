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

// What a class's text takes at most beside its label, and what sorting takes for each element of a
// sample.
constexpr int64_t kClassBytes = 80;
constexpr int64_t kSortBytes = 16;
// Each costs some bytes before the call has been given memory.
constexpr size_t kMostPictures = 65'536;

// In the order of DType.
constexpr auto kDatatypes =
    std::to_array<const char*>({"FP32", "FP16", "BF16", "INT8", "UINT8", "INT32", "INT64", "BOOL"});

template <typename Message>
void Describe(const std::string& name, const TensorType& type, Message& message) {
  message.set_name(name);
  message.set_datatype(kDatatypes.at(static_cast<size_t>(type.dtype)));
  message.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}

// Other parameters are hints, but to ignore this one would leave the caller reading stale memory.
void RefuseSharedMemory(const std::string& field, const Parameters& parameters) {
  if (parameters.contains("shared_memory_region")) {
    Refuse("{} names a shared memory region; tensors must travel in the messages", field);
  }
}

// 0 if there is none of that name.
uint64_t CountOf(const Parameters& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& given = found->second;
  if (!given.has_uint64_param() && !(given.has_int64_param() && given.int64_param() >= 0)) {
    Refuse("the parameter {} must be an integer from 0 up", name);
  }
  return given.has_uint64_param() ? given.uint64_param() : given.int64_param();
}

TensorType DecodeType(const std::string& field, const Request::InferInputTensor& tensor) {
  const auto* found = std::ranges::find(kDatatypes, tensor.datatype());
  if (found == kDatatypes.end()) {
    Refuse(
        "{}.datatype is {}; expected FP32, FP16, BF16, INT8, UINT8, INT32, INT64, BOOL, or BYTES "
        "for pictures",
        field, Quoted(tensor.datatype()));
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

// Raw texts each follow their length.
std::vector<std::string> DecodeTexts(const std::string& field, Request::InferInputTensor& tensor,
                                     std::optional<std::string_view> raw) {
  auto& listed = *tensor.mutable_contents()->mutable_bytes_contents();
  std::vector<std::string> texts(std::make_move_iterator(listed.begin()),
                                 std::make_move_iterator(listed.end()));
  for (std::string_view rest = raw.value_or(""); !rest.empty();) {
    uint32_t length = 0;
    rest.copy(reinterpret_cast<char*>(&length), sizeof(length));
    if (rest.size() < sizeof(length) + length)
      Refuse("{} is cut short, or its files lack their lengths", field);
    if (length == 0) Refuse("{} has an empty picture", field);
    if (texts.size() == kMostPictures) Refuse("{} has over {} pictures", field, kMostPictures);
    texts.emplace_back(rest.substr(sizeof(length), length));
    rest.remove_prefix(sizeof(length) + length);
  }
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  if (const int64_t count = std::ssize(texts); shape != Shape{count} && shape != Shape{count, 1}) {
    Refuse("{} has shape {}; expected [{}], the count of its pictures", field, ToString(shape),
           count);
  }
  return texts;
}

std::map<std::string, Input> DecodeInputs(Request& request, Files& pictures) {
  const int raws = request.raw_input_contents_size();
  if (raws != 0 && raws != request.inputs_size()) {
    Refuse("raw_input_contents has {} entries, but inputs has {}", raws, request.inputs_size());
  }
  std::map<std::string, Input> inputs;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const auto& tensor = request.inputs(i);
    const std::string field = fmt::format("inputs[{}]", Quoted(tensor.name()));
    RefuseSharedMemory(field, tensor.parameters());
    if (raws != 0 && tensor.contents().ByteSizeLong() > 0) {
      Refuse("{} has contents beside raw_input_contents; give one", field);
    }
    if (tensor.datatype() == "BYTES") {
      std::optional<std::string_view> raw;
      if (raws != 0) raw = request.raw_input_contents(i);
      if (!pictures.emplace(tensor.name(), DecodeTexts(field, *request.mutable_inputs(i), raw))
               .second) {
        Refuse("{} is given twice", field);
      }
      continue;
    }
    const TensorType type = DecodeType(field, tensor);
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

std::vector<Wanted> DecodeOutputs(const Request& request, const Interface& interface,
                                  const Work& work, const std::vector<TensorType>& types) {
  std::vector<Wanted> outputs;
  for (size_t i = 0; request.outputs().empty() && i < types.size(); ++i) {
    outputs.push_back({i, types[i]});
  }
  std::set<size_t> seen;
  for (const auto& output : request.outputs()) {
    const std::string field = fmt::format("outputs[{}]", Quoted(output.name()));
    RefuseSharedMemory(field, output.parameters());
    if (std::ranges::count(work.extras, output.name(), &Work::Extra::name) > 0) continue;
    const size_t index = FindPort("output", interface.outputs, output.name());
    if (!seen.insert(index).second) Refuse("{} is asked for twice", field);
    const TensorType& type = types[index];
    const bool batch_axis = interface.batch_axis && !type.shape.empty();
    const int64_t scores = batch_axis ? type.row_elements() : type.elements();
    outputs.push_back({index, type, std::min(ClassesOf(field, output.parameters()), scores),
                       batch_axis ? type.batch() : 1});
  }
  return outputs;
}

// A tensor of BYTES, in which each text follows its length.
std::string Classify(const Wanted& output, const Labels& labels, const std::byte* data) {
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
      std::string text = fmt::format("{:.{}f}:{}", scores[i], IsFloat(type.dtype) ? 6 : 0, i);
      if (const auto label = labels.find(i); label != labels.end()) text += ":" + label->second;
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
  for (const char* extension : {"classification", "model_configuration", "model_repository",
                                "schedule_policy", "statistics"}) {
    response.add_extensions(extension);
  }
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
  resources.subject.model = request.name().substr(0, Subject::kLongest);
  const auto version = resources.models.Find(request.name(), request.version());
  inference::ModelMetadataResponse response;
  response.set_name(request.name());
  const auto& versions = resources.models.Entry(request.name()).versions;
  for (auto other = versions.rbegin(); other != versions.rend(); ++other) {
    if (request.version().empty() || other->second == version) {
      response.add_versions(other->second->version);
    }
  }
  response.set_platform(version->config.platform());
  const Interface& interface = version->interface;
  for (const auto& port : interface.inputs) Describe(port.name, port.type, *response.add_inputs());
  for (const auto& port : interface.outputs)
    Describe(port.name, port.type, *response.add_outputs());
  return Answer(response);
}

Decoded DecodeModelConfig(inference::ModelConfigRequest& request, Resources& resources) {
  resources.subject.model = request.name().substr(0, Subject::kLongest);
  inference::ModelConfigResponse response;
  *response.mutable_config() = resources.models.Find(request.name(), request.version())->config;
  response.mutable_config()->set_name(request.name());
  return Answer(response);
}

Decoded DecodeModelInfer(Request& request, Resources& resources) {
  resources.subject.id = request.id().substr(0, Subject::kLongest);
  const ModelVersion& version =
      ChooseVersion(request.model_name(), request.model_version(), resources);
  const Interface& interface = version.interface;
  resources.subject.queueing = QueueingOf(version.config, CountOf(request.parameters(), "priority"),
                                          CountOf(request.parameters(), "timeout"));
  Work work;
  Files pictures;
  std::map<std::string, Input> inputs = DecodeInputs(request, pictures);
  const auto bound = BindModel(version, std::move(inputs), std::move(pictures), resources, work);
  if (!bound) return std::nullopt;
  const std::vector<TensorType>& types = *bound;
  for (const TensorType& type : types) work.reply_bytes += type.bytes();

  inference::ModelInferResponse header;
  header.set_model_name(request.model_name());
  header.set_model_version(version.version);
  header.set_id(request.id());
  work.reply_bytes += 2 * std::ssize(request.id());
  std::vector<Wanted> outputs = DecodeOutputs(request, interface, work, types);
  for (const auto& [index, type, classes, rows] : outputs) {
    auto& message = *header.add_outputs();
    const Interface::Port& port = interface.outputs[index];
    const Shape top = interface.batch_axis ? Shape{rows, classes} : Shape{classes};
    Describe(port.name, classes == 0 ? type : TensorType{type.dtype, top}, message);
    if (classes == 0) continue;
    message.set_datatype("BYTES");
    work.reply_bytes += 2 * rows * classes * (kClassBytes + LongestOf(port.labels)) +
                        type.elements() / std::max<int64_t>(rows, 1) * kSortBytes;
  }
  for (const Work::Extra& extra : work.extras)
    Describe(extra.name, extra.type, *header.add_outputs());
  CheckOutputBytes(work.reply_bytes);
  work.encode = [header = Reply(header), outputs = std::move(outputs), extras = work.extras,
                 &interface](std::span<const Buffer> buffers, const v1::Stats& /*stats*/) {
    Reply reply = header;
    for (const Wanted& output : outputs) {
      const Buffer& bytes = buffers[output.index];
      reply.Add(inference::ModelInferResponse::kRawOutputContentsFieldNumber,
                output.classes > 0
                    ? Reply(Classify(output, interface.outputs[output.index].labels, bytes.get()))
                    : Reply(bytes, output.type.bytes()));
    }
    for (const Work::Extra& extra : extras) {
      reply.Add(inference::ModelInferResponse::kRawOutputContentsFieldNumber, Reply(extra.bytes));
    }
    return reply;
  };
  return work;
}

}  // namespace convserve::wire
