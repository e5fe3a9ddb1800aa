#include "server/http/read_json.h"

#include <absl/strings/escaping.h>
#include <simdjson.h>

#include <cmath>
#include <string>
#include <vector>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"
#include "server/wire/shared_memory.h"

namespace convserve::http {
namespace {

namespace pb = google::protobuf;
using simdjson::dom::array;
using simdjson::dom::element;
using simdjson::dom::object;

constexpr size_t kDeepest = 32;
// Beside tensors' data. Each can take a hundred times its bytes once read.
constexpr int kMostValues = 16'384;

template <typename T>
T As(const std::string& path, element value, std::string_view expected) {
  T result{};
  if (value.get(result) == simdjson::SUCCESS) return result;
  if (value.is_array() || value.is_object()) {
    Refuse("{} is {}; expected {}", path, value.is_array() ? "a list" : "an object", expected);
  }
  Refuse("{} is {}; expected {}", path, Quoted(simdjson::minify(value)), expected);
}

std::string Text(const std::string& path, element value) {
  return std::string(As<std::string_view>(path, value, "a string"));
}

void ReadParameter(const std::string& path, element value, inference::InferParameter& parameter) {
  if (value.is_bool()) return parameter.set_bool_param(bool{value});
  if (value.is_int64()) return parameter.set_int64_param(int64_t{value});
  if (value.is_uint64()) return parameter.set_uint64_param(uint64_t{value});
  if (value.is_number()) return parameter.set_double_param(double{value});
  parameter.set_string_param(Text(path, value));
}

class Reader {
 public:
  void Read(const std::string& path, element json, pb::Message& message) {
    const pb::Descriptor& type = *message.GetDescriptor();
    if (&type == inference::InferParameter::descriptor()) {
      return ReadParameter(path, json, static_cast<inference::InferParameter&>(message));
    }
    if (&type == inference::ModelRepositoryParameter::descriptor()) return;
    for (const auto [key, value] :
         As<object>(path.empty() ? "the body" : path, json, "an object")) {
      const pb::FieldDescriptor* field = type.FindFieldByName(std::string(key));
      if (field == nullptr || value.is_null() || key.ends_with("contents")) continue;
      const std::string inner = path.empty() ? field->name() : path + "." + field->name();
      if (field->is_map()) {
        ReadMap(inner, value, message, *field);
      } else if (field->is_repeated()) {
        message.GetReflection()->ClearField(&message, field);
        for (int i = 0; const element item : As<array>(inner, value, "a list")) {
          Set(fmt::format("{}[{}]", inner, i++), item, message, *field);
        }
      } else {
        Set(inner, value, message, *field);
      }
    }
  }

 private:
  void ReadMap(const std::string& path, element json, pb::Message& message,
               const pb::FieldDescriptor& field) {
    for (const auto [key, value] : As<object>(path, json, "an object")) {
      pb::Message& entry = *message.GetReflection()->AddMessage(&message, &field);
      entry.GetReflection()->SetString(&entry, field.message_type()->map_key(), std::string(key));
      Set(fmt::format("{}[{}]", path, Quoted(key)), value, entry,
          *field.message_type()->map_value());
    }
  }

  // Only the kinds of field that the requests have.
  void Set(const std::string& path, element value, pb::Message& message,
           const pb::FieldDescriptor& field) {
    if (++values_ > kMostValues) Refuse("the JSON has over {} values beside its data", kMostValues);
    const pb::Reflection& fields = *message.GetReflection();
    switch (field.cpp_type()) {
      case pb::FieldDescriptor::CPPTYPE_MESSAGE:
        return Read(path, value,
                    field.is_repeated() ? *fields.AddMessage(&message, &field)
                                        : *fields.MutableMessage(&message, &field));
      case pb::FieldDescriptor::CPPTYPE_INT64:
        return fields.AddInt64(&message, &field, As<int64_t>(path, value, "an integer"));
      case pb::FieldDescriptor::CPPTYPE_UINT64:
        return fields.SetUInt64(&message, &field,
                                As<uint64_t>(path, value, "an integer from 0 up"));
      case pb::FieldDescriptor::CPPTYPE_BOOL:
        return fields.SetBool(&message, &field, As<bool>(path, value, "true or false"));
      default: return fields.SetString(&message, &field, Text(path, value));
    }
  }

  int values_ = 0;
};

// Data may be flat, or nested by axis.
template <typename Take>
void ForEachLeaf(element value, const Take& take) {
  if (!value.is_array()) return take(value);
  for (const element item : array(value)) ForEachLeaf(item, take);
}

double Number(const std::string& path, element value) {
  if (value.is_bool()) return bool{value} ? 1 : 0;
  if (std::string_view text; value.get(text) == simdjson::SUCCESS) {
    if (text == "NaN") return NAN;
    if (text == "Infinity" || text == "-Infinity") return text[0] == '-' ? -HUGE_VAL : HUGE_VAL;
  }
  return As<double>(path, value, "numbers");
}

// Lists within the data must be those of the shape's axes, or a transposed one would pass.
void CheckNesting(const std::string& path, element value, std::span<const int64_t> shape) {
  if (shape.empty() && !value.is_array()) return;
  int64_t count = 0;
  if (!shape.empty() && value.is_array()) {
    for (const element item : array(value)) {
      CheckNesting(path, item, shape.subspan(1));
      ++count;
    }
    if (count == shape[0]) return;
  }
  Refuse("{} is neither flat, nor nested as its shape is", path);
}

std::string ReadData(const std::string& field, element data,
                     const inference::ModelInferRequest::InferInputTensor& tensor) {
  const std::string path = field + ".data";
  std::string bytes;
  if (tensor.datatype() == "BYTES") {
    ForEachLeaf(data, [&](element value) {
      std::string file;
      if (!absl::Base64Unescape(Text(path, value), &file))
        Refuse("{} must be pictures in base64", path);
      wire::AppendText(file, bytes);
    });
    return bytes;
  }
  const TensorType type = wire::DecodeType(field, tensor.datatype(), tensor.shape());
  for (const element item : As<array>(path, data, "a list")) {
    if (!item.is_array()) continue;
    CheckNesting(path, data, type.shape);
    break;
  }
  constexpr size_t kBlock = 4096;
  std::vector<double> numbers;
  ForEachLeaf(data, [&](element value) {
    if (type.dtype == DType::kInt64) {  // A double would round it.
      const bool whole = value.type() == simdjson::dom::element_type::DOUBLE &&
                         std::abs(double{value}) < 0x1p53 &&
                         std::trunc(double{value}) == double{value};
      const auto number = whole ? static_cast<int64_t>(double{value})
                                : As<int64_t>(path, value, "integers of 64 bits");
      bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
      return;
    }
    numbers.push_back(Number(path, value));
    if (numbers.size() == kBlock)
      bytes += NumbersToBytes(path, std::exchange(numbers, {}), type.dtype);
  });
  bytes += NumbersToBytes(path, numbers, type.dtype);
  if (std::ssize(bytes) != type.bytes()) {
    Refuse("{} has {} numbers, but shape {} holds {}", path, bytes.size() / SizeOf(type.dtype),
           ToString(type.shape), type.elements());
  }
  return bytes;
}

// Returns the binary bytes that no input has taken.
std::string_view ReadContents(object json, std::string_view binary,
                              inference::ModelInferRequest& request) {
  int lists = 0;
  for (const auto entry : json) lists += entry.key == "inputs" ? 1 : 0;
  if (lists > 1) Refuse("the JSON has the key inputs twice");
  if (request.inputs().empty()) return binary;
  for (int i = 0; const element given : array(json["inputs"])) {
    const auto& tensor = request.inputs(i++);
    const std::string field = fmt::format("inputs[{}]", Quoted(tensor.name()));
    element data;
    const bool listed = given["data"].get(data) == simdjson::SUCCESS;
    const bool attached = tensor.parameters().contains("binary_data_size");
    if (int{listed} + int{attached} + int{wire::IsShared(tensor.parameters())} != 1) {
      Refuse("{} needs just one of data, binary_data_size and shared_memory_region", field);
    }
    if (listed) request.add_raw_input_contents(ReadData(field, data, tensor));
    if (!attached) continue;
    const uint64_t size = wire::CountOf(tensor.parameters(), "binary_data_size");
    if (size > binary.size()) {
      Refuse(
          "{} has a binary_data_size of {}, but {} bytes are left after the JSON, whose length "
          "is in the header Inference-Header-Content-Length",
          field, size, binary.size());
    }
    request.add_raw_input_contents(binary.data(), size);
    binary.remove_prefix(size);
  }
  return binary;
}

}  // namespace

void ReadJson(std::string_view json, std::string_view binary, pb::Message& message) {
  if (json.starts_with("\xEF\xBB\xBF")) json.remove_prefix(3);
  simdjson::dom::parser parser;
  element root;
  auto error = parser.allocate(json.size(), kDeepest);
  if (error == simdjson::SUCCESS) error = parser.parse(json.data(), json.size()).get(root);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::DEPTH_ERROR) Refuse("the JSON is nested {} deep, or more", kDeepest);
  if (error != simdjson::SUCCESS) {
    Refuse(
        "the body is not valid JSON: {} Write a bare NaN as the string \"NaN\", and an integer "
        "past 64 bits as a float, such as 1e20",
        error_message(error));
  }
  Reader().Read("", root, message);
  if (auto* request = pb::DynamicCastToGenerated<inference::ModelInferRequest>(&message)) {
    binary = ReadContents(object(root), binary, *request);
  }
  if (!binary.empty()) Refuse("{} bytes after the JSON belong to no input", binary.size());
}

}  // namespace convserve::http
