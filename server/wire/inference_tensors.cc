#include "server/wire/inference_tensors.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"
#include "server/wire/shared_memory.h"

namespace convserve::wire {
namespace {

using Request = inference::ModelInferRequest;

// Each costs some bytes before the call has been given memory.
constexpr size_t kMostPictures = 65'536;

// In the order of DType.
constexpr auto kDatatypes =
    std::to_array<const char*>({"FP32", "FP16", "BF16", "INT8", "UINT8", "INT32", "INT64", "BOOL"});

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

std::vector<std::string> DecodePictures(const std::string& field, Request::InferInputTensor& tensor,
                                        const std::optional<std::string>& raw) {
  auto& listed = *tensor.mutable_contents()->mutable_bytes_contents();
  std::vector<std::string> files(std::make_move_iterator(listed.begin()),
                                 std::make_move_iterator(listed.end()));
  if (raw) files = SplitTexts(field, *raw, kMostPictures);
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  if (const int64_t count = std::ssize(files); shape != Shape{count} && shape != Shape{count, 1}) {
    Refuse("{} has shape {}; expected [{}], the count of its pictures", field, ToString(shape),
           count);
  }
  return files;
}

Input DecodeTensor(const std::string& field, const Request::InferInputTensor& tensor,
                   std::optional<std::string> raw, const std::optional<SharedBytes>& shared) {
  const TensorType type = DecodeType(field, tensor.datatype(), tensor.shape());
  if (!raw && !shared) raw = DecodeContents(field, tensor.contents(), type);
  if (const int64_t given = raw ? std::ssize(*raw) : shared->size(); given != type.bytes()) {
    Refuse("{} has {} bytes, which does not match the size of {}: {} bytes", field, given,
           ToString(type), type.bytes());
  }
  if (raw) return {type, std::make_shared<const std::string>(*std::move(raw))};
  const auto bytes = std::make_shared<std::string>();
  return {type, bytes, [bytes, shared] { *bytes = shared->Read(); }};
}

}  // namespace

uint64_t CountOf(const Parameters& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& given = found->second;
  if (!given.has_uint64_param() && !(given.has_int64_param() && given.int64_param() >= 0)) {
    Refuse("the parameter {} must be an integer from 0 up", name);
  }
  return given.has_uint64_param() ? given.uint64_param() : given.int64_param();
}

const char* DatatypeOf(DType dtype) { return kDatatypes.at(static_cast<size_t>(dtype)); }

TensorType DecodeType(const std::string& field, const std::string& datatype,
                      const google::protobuf::RepeatedField<int64_t>& shape) {
  const auto* found = std::ranges::find(kDatatypes, datatype);
  if (found == kDatatypes.end()) {
    Refuse(
        "{}.datatype is {}; expected FP32, FP16, BF16, INT8, UINT8, INT32, INT64, BOOL, or BYTES "
        "for pictures",
        field, Quoted(datatype));
  }
  TensorType type{static_cast<DType>(found - kDatatypes.begin()), {shape.begin(), shape.end()}};
  CheckSize(field, type);
  return type;
}

std::vector<std::string> SplitTexts(const std::string& field, std::string_view bytes, size_t most) {
  std::vector<std::string> texts;
  while (!bytes.empty()) {
    uint32_t length = 0;
    bytes.copy(reinterpret_cast<char*>(&length), sizeof(length));
    if (bytes.size() < sizeof(length) + length) {
      Refuse("{} is cut short, or its files lack their lengths", field);
    }
    if (length == 0) Refuse("{} has an empty picture", field);
    if (texts.size() == most) Refuse("{} has over {} pictures", field, most);
    texts.emplace_back(bytes.substr(sizeof(length), length));
    bytes.remove_prefix(sizeof(length) + length);
  }
  return texts;
}

void AppendText(std::string_view text, std::string& bytes) {
  const auto length = static_cast<uint32_t>(text.size());
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
}

std::optional<Inputs> DecodeInputs(Request& request, const Resources& resources) {
  const int raws = request.raw_input_contents_size();
  const auto sent = std::ranges::count_if(
      request.inputs(), [](const auto& tensor) { return !IsShared(tensor.parameters()); });
  if (raws != 0 && raws != sent) {
    Refuse("raw_input_contents has {} entries, but inputs has {}", raws, sent);
  }
  Inputs inputs;
  int64_t brought_bytes = 0;
  for (int next = 0; Request::InferInputTensor & tensor : *request.mutable_inputs()) {
    const std::string field = fmt::format("inputs[{}]", Quoted(tensor.name()));
    if (inputs.tensors.contains(tensor.name()) || inputs.pictures.contains(tensor.name())) {
      Refuse("{} is given twice", field);
    }
    const std::optional<SharedBytes> shared = FindShared(field, tensor.parameters(), resources);
    std::optional<std::string> raw;
    if (raws != 0 && !shared) raw = std::move(*request.mutable_raw_input_contents(next++));
    if ((raw || shared) && tensor.contents().ByteSizeLong() > 0) {
      Refuse("{} has contents beside {}; give one", field,
             raw ? "raw_input_contents" : "shared memory");
    }
    if (tensor.datatype() != "BYTES") {
      inputs.tensors[tensor.name()] = DecodeTensor(field, tensor, std::move(raw), shared);
      continue;
    }
    if (shared) {
      if ((brought_bytes += shared->size()) > resources.folded_bytes) {
        Refuse("the pictures in shared memory take over {}, which is the limit on a request",
               BytesToString(resources.folded_bytes));
      }
      if (brought_bytes > resources.MostToBring()) return std::nullopt;
      raw = shared->Read();
    }
    inputs.pictures[tensor.name()] = DecodePictures(field, tensor, raw);
  }
  return inputs;
}

}  // namespace convserve::wire
