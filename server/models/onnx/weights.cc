#include "server/models/onnx/weights.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <system_error>

#include "kernels/tensor/error.h"
#include "server/models/paths.h"

namespace convserve::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::TensorProto;

// The low bytes of each entry, which for 16-bit floats are their bits.
template <typename List>
std::string Packed(const List& list, size_t size) {
  std::string bytes(list.size() * size, '\0');
  for (int i = 0; i < list.size(); ++i) std::memcpy(&bytes[i * size], &list[i], size);
  return bytes;
}

std::string TakeInline(TensorProto& tensor, Element element) {
  if (tensor.has_raw_data()) return std::move(*tensor.mutable_raw_data());
  switch (element) {
    case Element::kFloat32: return Packed(tensor.float_data(), sizeof(float));
    case Element::kFloat64: return Packed(tensor.double_data(), sizeof(double));
    case Element::kInt64: return Packed(tensor.int64_data(), sizeof(int64_t));
    default: return Packed(tensor.int32_data(), SizeOf(*DTypeOf(element)));
  }
}

}  // namespace

void RefuseLfsPointer(std::istream& file, const std::string& shown) {
  constexpr std::string_view kStart = "version https://git-lfs";
  std::string start(kStart.size(), '\0');
  file.clear();
  if (file.seekg(0).read(start.data(), std::ssize(start)) && start == kStart) {
    Refuse("{} is a Git LFS pointer, not what it points to; run git lfs pull", shown);
  }
}

Literal WeightReader::Read(TensorProto& tensor) {
  const auto element = static_cast<Element>(tensor.data_type());
  if (!DTypeOf(element)) return Unusable{fmt::format("is {}, a dtype that we lack", Name(element))};
  TensorType type{*DTypeOf(element), {tensor.dims().begin(), tensor.dims().end()}};
  CheckSize("its", type);
  const int64_t size = type.bytes();
  if ((bytes_ += size) > origin_.most_bytes) {
    Refuse("the weights take {} or more; the limit is {}, set by --memory-limit",
           BytesToString(bytes_), BytesToString(origin_.most_bytes));
  }
  std::string bytes = tensor.data_location() == TensorProto::EXTERNAL ? ReadExternal(tensor, size)
                                                                      : TakeInline(tensor, element);
  if (std::ssize(bytes) != size) {
    Refuse("it has {} bytes, but {} {} takes {}", bytes.size(), Name(element), ToString(type.shape),
           size);
  }
  return MakeConstant(std::move(type), std::move(bytes));
}

std::string WeightReader::ReadExternal(const TensorProto& tensor, int64_t bytes) const {
  std::string location;
  int64_t offset = 0;
  int64_t length = bytes;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? offset : length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0) {
      Refuse("its {} is {}; expected a count of bytes", entry.key(), Quoted(entry.value()));
    }
  }
  if (length != bytes) Refuse("its length is {}, but its shape takes {} bytes", length, bytes);

  std::ifstream file(Locate(location), std::ios::binary);
  if (!file) {
    Refuse("{} cannot be read: {}", Quoted(location), std::generic_category().message(errno));
  }
  RefuseLfsPointer(file, Quoted(location));
  file.clear();
  std::string result(bytes, '\0');
  if (!file.seekg(offset).read(result.data(), bytes)) {
    Refuse("{} is cut short: it lacks the {} bytes at offset {}", Quoted(location), bytes, offset);
  }
  return result;
}

fs::path WeightReader::Locate(const std::string& location) const {
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    Refuse("its file, {}, is not inside the model's folder", Quoted(location));
  }
  std::error_code error;
  const fs::path folder = fs::absolute(origin_.path).parent_path();
  origin_.opening(folder / relative);
  fs::path file = fs::canonical(folder / relative, error);
  if (error) Refuse("{} cannot be read: {}", Quoted(location), error.message());
  // Download caches and mounted volumes make links of both the model and its weights.
  if (!IsInside(file, fs::canonical(folder)) &&
      !IsInside(file, fs::canonical(origin_.path).parent_path())) {
    Refuse("its file, {}, is a link to outside the model's folder", Quoted(location));
  }
  if (!fs::is_regular_file(file)) Refuse("{} is not a regular file", Quoted(location));
  return file;
}

}  // namespace convserve::onnx
