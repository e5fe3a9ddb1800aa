#include "client/cli/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "client/cli/elements.h"

namespace convserve::cli {
namespace {

using client::Dtype;
using client::Error;
using client::Shape;
using client::Tensor;

constexpr size_t kMaxAxes = 64;  // NumPy's own limit.

template <typename To, typename From>
std::string Narrow(const std::string& bytes) {
  std::string narrow(bytes.size() / sizeof(From) * sizeof(To), 0);
  for (size_t i = 0; i < bytes.size() / sizeof(From); ++i) {
    From wide;
    std::memcpy(&wide, &bytes[i * sizeof(From)], sizeof(From));
    if constexpr (std::is_integral_v<From>) {
      if (!std::in_range<To>(wide))
        throw Error(fmt::format("{} does not fit {}", wide, Name(client::DtypeOf<To>())));
    }
    const auto value = static_cast<To>(wide);
    std::memcpy(&narrow[i * sizeof(To)], &value, sizeof(To));
  }
  return narrow;
}

struct ElementType {
  std::string_view code;  // NumPy's: a kind, and a size in bytes.
  Dtype dtype;
  std::string (*convert)(const std::string&) = nullptr;

  size_t size() const { return code[1] - '0'; }
};

// The first row of each dtype is the one that is written.
constexpr auto kTypes = std::to_array<ElementType>({
    {"f4", Dtype::kFloat32},
    {"f2", Dtype::kFloat16},
    {"V2", Dtype::kBFloat16},
    {"i1", Dtype::kInt8},
    {"u1", Dtype::kUInt8},
    {"i4", Dtype::kInt32},
    {"i8", Dtype::kInt64},
    {"b1", Dtype::kBool},
    {"f8", Dtype::kFloat32, Narrow<float, double>},
    {"i2", Dtype::kInt32, Narrow<int32_t, int16_t>},
    {"u2", Dtype::kInt32, Narrow<int32_t, uint16_t>},
    {"u4", Dtype::kInt64, Narrow<int64_t, uint32_t>},
    {"u8", Dtype::kInt64, Narrow<int64_t, uint64_t>},
});

// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class Header {
 public:
  explicit Header(std::string_view text) : rest_(text) {
    Expect("{");
    while (!Accept("}")) {
      const std::string_view key = Quoted();
      Expect(":");
      if (key == "descr") {
        if (Accept("[")) throw Error("it holds records; expected an array of numbers");
        descr_ = Quoted();
      } else if (key == "fortran_order") {
        fortran_order_ = Accept("True");
        if (!*fortran_order_) Expect("False");
      } else if (key == "shape") {
        shape_ = Tuple();
      } else {
        Damaged();
      }
      Accept(",");
    }
    if (descr_.empty() || !fortran_order_ || !shape_) Damaged();
  }

  const Shape& shape() const { return *shape_; }
  bool fortran_order() const { return *fortran_order_; }
  bool big_endian() const { return descr_[0] == '>'; }

  const ElementType& type() const {
    for (const ElementType& type : kTypes) {
      if (descr_.substr(1) == type.code && descr_.find_first_of("<>|=") == 0) return type;
    }
    throw Error(fmt::format("its dtype is {:?}; expected floats of up to 64 bits, integers or bool",
                            descr_.substr(0, 20)));
  }

 private:
  [[noreturn]] static void Damaged() { throw Error("its .npy header is damaged"); }

  bool Accept(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Damaged();
  }

  std::string_view Quoted() {
    const std::string_view quote = Accept("\"") ? "\"" : "'";
    if (quote == "'") Expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    if (!std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; })) {
      Damaged();
    }
    rest_.remove_prefix(text.size());
    Expect(quote);
    return text;
  }

  Shape Tuple() {
    Shape shape;
    Expect("(");
    while (!Accept(")")) {
      int64_t axis = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), axis);
      if (error != std::errc() || axis < 0 || shape.size() == kMaxAxes) Damaged();
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(axis);
      Accept("L");  // Python 2 marked long integers.
      Accept(",");
    }
    return shape;
  }

  std::string_view rest_;
  std::string_view descr_;
  std::optional<bool> fortran_order_;
  std::optional<Shape> shape_;
};

std::string_view Take(std::string_view& file, size_t count) {
  if (file.size() < count) throw Error("it is cut short within its .npy header");
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

std::string_view TakeHeader(std::string_view& file) {
  if (Take(file, kNpyMagic.size()) != kNpyMagic) throw Error("it is not a .npy file");
  const int version = static_cast<uint8_t>(Take(file, 2)[0]);
  if (version < 1 || version > 3) {
    throw Error(fmt::format("its .npy version is {}; expected 1, 2 or 3", version));
  }
  const std::string_view length_bytes = Take(file, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return Take(file, length);
}

}  // namespace

Tensor DecodeNpy(std::string_view file) {
  const Header header(TakeHeader(file));
  const ElementType& type = header.type();
  const Shape& shape = header.shape();

  std::vector<int64_t> fortran_strides;
  int64_t count = 1;
  size_t expected = type.size();
  for (const int64_t axis : shape) {
    fortran_strides.push_back(count);
    if (__builtin_mul_overflow(count, axis, &count) ||
        __builtin_mul_overflow(expected, axis, &expected)) {
      throw Error(fmt::format("its shape {} has too many elements", shape));
    }
  }
  if (file.size() != expected) {
    throw Error(fmt::format("its shape {} needs {} bytes, but it has {}: {}", shape, expected,
                            file.size(),
                            file.size() < expected ? "it is cut short" : "is it several arrays?"));
  }

  std::string bytes = header.fortran_order()
                          ? Gather(file.data(), type.size(), shape, fortran_strides)
                          : std::string(file);
  for (size_t i = 0; header.big_endian() && i < bytes.size(); i += type.size()) {
    std::reverse(&bytes[i], &bytes[i + type.size()]);
  }
  return {type.dtype, shape, type.convert ? type.convert(bytes) : std::move(bytes)};
}

Tensor ForAnOp(const Tensor& tensor) {
  if (tensor.dtype() != Dtype::kInt64 && tensor.dtype() != Dtype::kBool) return tensor;
  const auto narrow =
      tensor.dtype() == Dtype::kBool ? Narrow<int32_t, uint8_t> : Narrow<int32_t, int64_t>;
  return {Dtype::kInt32, tensor.shape(), narrow(tensor.bytes()), tensor.format()};
}

std::string EncodeNpy(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (tensor.format() == client::MemoryFormat::kChannelsLast) {
    std::rotate(shape.end() - 3, shape.end() - 2, shape.end());
  }
  const auto* type = std::find_if(kTypes.begin(), kTypes.end(),
                                  [&](const ElementType& t) { return t.dtype == tensor.dtype(); });
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type->code,
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The elements start on a multiple of 64 bytes, so that the file can be mapped.
  const size_t prefix = kNpyMagic.size() + 4;
  header.append(63 - (prefix + header.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 255),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + header + tensor.bytes();
}

}  // namespace convserve::cli
