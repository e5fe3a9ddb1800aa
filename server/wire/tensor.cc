#include "server/wire/tensor.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/graph/graph.h"
#include "kernels/runtime/host.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve::wire {
namespace {

// The contract lists the dtypes in our order, after its unspecified value.
static_assert(v1::DTYPE_FLOAT32 == static_cast<int>(DType::kFloat32) + 1 &&
              v1::Dtype_MAX == static_cast<int>(DType::kBool) + 1);

TensorType DecodeType(std::string_view field, const v1::Tensor& tensor) {
  const std::string name(field);
  if (std::cmp_greater(tensor.shape_size(), kMaxRank)) {
    Refuse("{}.shape has {} axes; the limit is {}", field, tensor.shape_size(), kMaxRank);
  }
  TensorType type{
      DecodeDType(name + ".dtype", tensor.dtype(), DType::kFloat32),
      {tensor.shape().begin(), tensor.shape().end()},
      DecodeFormat(name + ".memory_format", tensor.memory_format(), Format::kContiguous)};
  CheckSize(field, type);
  if (type.format == Format::kChannelsLast && type.shape.size() != 3 && type.shape.size() != 4) {
    Refuse("{}.memory_format is channels_last, which needs [N, C, H, W] or [C, H, W], not {}",
           field, ToString(type.shape));
  }
  return type;
}

std::string TakeBytes(std::string_view field, v1::Tensor& tensor, const TensorType& type) {
  if (tensor.values().empty()) {
    if (std::ssize(tensor.data()) != type.bytes()) {
      Refuse("{}.data has {} bytes, which does not match the size of {}: {} bytes", field,
             tensor.data().size(), ToString(type), type.bytes());
    }
    return std::move(*tensor.mutable_data());
  }
  if (!tensor.data().empty()) Refuse("{} has both data and values; give one", field);
  if (tensor.values_size() != type.elements()) {
    Refuse("{}.values has {} numbers, which does not match the size of shape {}: {}", field,
           tensor.values_size(), ToString(type.shape), type.elements());
  }
  return NumbersToBytes(fmt::format("{}.values", field),
                        {tensor.values().data(), tensor.values().size() + size_t{0}}, type.dtype);
}

std::shared_ptr<const Constant> FindStored(std::string_view field, const v1::Tensor& tensor,
                                           TensorStore& store) {
  const std::string& text = tensor.id();
  Digest id;
  if (text.size() != 2 * id.size() || !std::ranges::all_of(text, absl::ascii_isxdigit)) {
    Refuse("{}.id is {}; expected the 64 hex digits that PutTensor returns", field, Quoted(text));
  }
  constexpr size_t kTagAndLength = 2;
  if (tensor.ByteSizeLong() != kTagAndLength + text.size()) {
    Refuse("{} has an id and other fields; a stored tensor needs its id alone", field);
  }
  std::memcpy(id.data(), absl::HexStringToBytes(text).data(), id.size());
  if (auto found = store.Find(id)) return found;
  throw Error(ErrorCode::kNotFound,
              fmt::format("{}.id {} is not stored here: send the tensor itself, with store set",
                          field, text));
}

}  // namespace

DType DecodeDType(std::string_view field, v1::Dtype dtype, DType fallback) {
  if (!v1::Dtype_IsValid(dtype)) {
    Refuse(
        "{} is {}; expected float32, float16, bfloat16, int8, uint8, int32, int64 or bool (1 to 8)",
        field, static_cast<int>(dtype));
  }
  return dtype == v1::DTYPE_UNSPECIFIED ? fallback : static_cast<DType>(dtype - 1);
}

Format DecodeFormat(std::string_view field, v1::MemoryFormat format, Format fallback) {
  switch (format) {
    case v1::MEMORY_FORMAT_UNSPECIFIED: return fallback;
    case v1::MEMORY_FORMAT_CONTIGUOUS: return Format::kContiguous;
    case v1::MEMORY_FORMAT_CHANNELS_LAST: return Format::kChannelsLast;
    default:
      Refuse("{} is {}; expected contiguous (1) or channels_last (2)", field,
             static_cast<int>(format));
  }
}

std::vector<Tensors::value_type*> IdsLast(Tensors& tensors) {
  std::vector<Tensors::value_type*> entries;
  for (auto& entry : tensors) entries.push_back(&entry);
  std::ranges::partition(entries, [](const auto* entry) { return entry->second.id().empty(); });
  return entries;
}

Input DecodeInput(std::string_view field, v1::Tensor& tensor, TensorStore& store) {
  if (tensor.store() || !tensor.id().empty()) {
    const auto stored = DecodeConstant(field, tensor, store);
    return {stored->type, {stored, &stored->bytes}};
  }
  const TensorType type = DecodeType(field, tensor);
  return {type, std::make_shared<const std::string>(TakeBytes(field, tensor, type))};
}

std::shared_ptr<const Constant> DecodeConstant(std::string_view field, v1::Tensor& tensor,
                                               TensorStore& store) {
  if (!tensor.id().empty()) return FindStored(field, tensor, store);
  const TensorType type = DecodeType(field, tensor);
  const auto constant = MakeConstant(type, TakeBytes(field, tensor, type));
  return tensor.store() ? store.Put(constant) : constant;
}

v1::Dtype EncodeDType(DType dtype) { return static_cast<v1::Dtype>(static_cast<int>(dtype) + 1); }

std::string EncodeId(const Digest& id) { return fmt::format("{:02x}", fmt::join(id, "")); }

int64_t Output::ReplyBytes() const {
  const int64_t numbers = as_numbers ? type.elements() * int64_t{sizeof(double)} : 0;
  if (numbers > kMaxOutputBytes) {
    Refuse("the output, {}, would take {} as numbers; the limit is {}. Send the input as data",
           ToString(type), BytesToString(numbers), BytesToString(kMaxOutputBytes));
  }
  return type.bytes() + numbers;
}

Reply Output::Encode(const Buffer& bytes) const {
  v1::Tensor header;
  header.set_dtype(EncodeDType(type.dtype));
  header.mutable_shape()->Add(type.shape.begin(), type.shape.end());
  header.set_memory_format(type.format == Format::kContiguous ? v1::MEMORY_FORMAT_CONTIGUOUS
                                                              : v1::MEMORY_FORMAT_CHANNELS_LAST);
  Reply reply(header);
  if (type.elements() == 0) return reply;
  if (!as_numbers) return reply.Add(v1::Tensor::kDataFieldNumber, {bytes, type.bytes()});

  // A packed list of doubles is just their little-endian bytes.
  const int64_t size = type.elements() * int64_t{sizeof(double)};
  const Buffer numbers = AllocateHost(size);
  BytesToNumbers({type, bytes.get()}, reinterpret_cast<double*>(numbers.get()));
  return reply.Add(v1::Tensor::kValuesFieldNumber, {numbers, size});
}

}  // namespace convserve::wire
