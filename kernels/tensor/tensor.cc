#include "kernels/tensor/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// Far past any memory, and low enough that sizes can be added, widened and padded without a check.
constexpr int64_t kLargestSize = int64_t{1} << 46;

bool ProductFits(int64_t a, int64_t b) { return b == 0 || a <= kLargestSize / b; }

}  // namespace

int64_t TensorType::elements() const { return shape.empty() ? 1 : shape[0] * row_elements(); }

int64_t TensorType::row_elements() const {
  if (shape.empty()) return 1;
  return std::accumulate(shape.begin() + 1, shape.end(), int64_t{1}, std::multiplies<>());
}

void TensorType::AddTo(Hasher& hasher) const {
  const auto& [its_dtype, its_shape, its_format] = *this;
  hasher.Add(its_dtype, its_shape, its_format);
}

Shape AxesInMemory(const TensorType& type) {
  if (type.format == Format::kChannelsLast) return {0, 2, 3, 1};
  Shape axes(type.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape StridesOf(const TensorType& type) {
  Shape strides(type.shape.size());
  const Shape order = AxesInMemory(type);
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= type.shape[*axis++]) {
    strides[*axis] = stride;
  }
  return strides;
}

int64_t Product(const Shape& shape, size_t first, size_t end) {
  return std::accumulate(shape.begin() + first, shape.begin() + std::min(end, shape.size()),
                         int64_t{1}, std::multiplies<>());
}

AxisSplit::AxisSplit(const TensorType& type, int64_t axis)
    : size(type.shape[axis]), all_rows(type.batch()) {
  int64_t* side = &outer;
  for (const int64_t other : AxesInMemory(type)) {
    if (other == axis) {
      side = &inner;
    } else {
      *side *= type.shape[other];
    }
  }
}

std::shared_ptr<const Constant> MakeConstant(TensorType type, std::string bytes) {
  // Callers keep ids, so this text is part of the contract; the proto file spells it out.
  const std::string header =
      fmt::format("{};{};{};", Name(type.dtype), fmt::join(type.shape, ","), Name(type.format));
  const Digest id = Sha256({header, bytes});
  return std::make_shared<const Constant>(Constant{std::move(type), std::move(bytes), id});
}

void CheckSize(std::string_view field, const TensorType& type) {
  if (type.shape.size() > kMaxRank) {
    Refuse("{}.shape has {} axes; the limit is {}", field, type.shape.size(), kMaxRank);
  }
  int64_t elements = 1;
  for (const int64_t axis : type.shape) {
    if (axis < 0) Refuse("{}.shape is {}; no axis may be negative", field, ToString(type.shape));
    if (!ProductFits(elements, axis)) {
      Refuse("{}.shape is {}, which is past the limit of 2^46 elements", field,
             ToString(type.shape));
    }
    elements *= std::max<int64_t>(axis, 1);
  }
}

int64_t CheckedProduct(std::string_view what, int64_t a, int64_t b) {
  if (!ProductFits(a, b)) Refuse("{} is {} x {}, which is past the limit of 2^46", what, a, b);
  return a * b;
}

std::string_view Name(Format format) {
  return format == Format::kContiguous ? "contiguous" : "channels_last";
}

std::string ToString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string ToString(const TensorType& type) {
  return fmt::format("{} {}", Name(type.dtype), ToString(type.shape));
}

std::string BytesToString(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.4g} {}iB", amount, prefixes.front());
}

}  // namespace convserve
