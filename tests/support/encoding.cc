#include "tests/support/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace convserve::testing {
namespace {

constexpr int kDoubleFraction = 52;

struct Fields {
  int exponent;
  int fraction;

  int bias() const { return (1 << (exponent - 1)) - 1; }
  uint32_t unit() const { return 1U << fraction; }
  uint32_t sign() const { return 1U << (exponent + fraction); }
  uint32_t infinity() const { return sign() - unit(); }
};

Fields FieldsOf(DType dtype) {
  if (dtype == DType::kFloat16) return {5, 10};
  return dtype == DType::kBFloat16 ? Fields{8, 7} : Fields{8, 23};
}

double TwoToThe(int power) {
  return std::bit_cast<double>(static_cast<uint64_t>(power + 1023) << kDoubleFraction);
}

// Zero and the subnormals share the exponent of the smallest normal value.
int ExponentOf(Fields fields, double value) {
  const auto biased = static_cast<int>(std::bit_cast<uint64_t>(value) >> kDoubleFraction & 0x7ff);
  return std::max(biased - 1023, 1 - fields.bias());
}

}  // namespace

double Lowest(DType dtype) {
  if (dtype == DType::kUInt8 || dtype == DType::kBool) return 0;
  if (dtype == DType::kInt64) return -0x1p53;
  return dtype == DType::kInt8 ? -128 : -0x1p31;
}

double Highest(DType dtype) {
  if (dtype == DType::kBool) return 1;
  return dtype == DType::kUInt8 ? 255 : -Lowest(dtype) - 1;
}

double Ulp(DType dtype, double value) {
  const Fields fields = FieldsOf(dtype);
  return TwoToThe(ExponentOf(fields, value) - fields.fraction);
}

double RoundTo(DType dtype, double value) {
  if (dtype == DType::kBool) return value != 0 ? 1 : 0;
  if (!IsFloat(dtype)) {
    if (std::isnan(value)) return 0;
    // Adding 0 turns -0 into 0.
    return std::clamp(std::rint(value), Lowest(dtype), Highest(dtype)) + 0.0;
  }
  if (!std::isfinite(value)) return value;
  const double ulp = Ulp(dtype, value);
  const double rounded = std::rint(value / ulp) * ulp;
  return std::abs(rounded) < TwoToThe(FieldsOf(dtype).bias() + 1) ? rounded : value * INFINITY;
}

double Decode(DType dtype, uint64_t bits) {
  if (dtype == DType::kInt64) return static_cast<double>(static_cast<int64_t>(bits));
  if (!IsFloat(dtype)) {
    const auto number = static_cast<double>(bits);
    return number > Highest(dtype) ? number + 2 * Lowest(dtype) : number;
  }
  const Fields fields = FieldsOf(dtype);
  const uint32_t fraction = bits % fields.unit();
  const auto biased = static_cast<int>((bits & fields.infinity()) >> fields.fraction);
  double magnitude = (biased == 0 ? fraction : fields.unit() + fraction) *
                     TwoToThe(std::max(biased, 1) - fields.bias() - fields.fraction);
  if ((bits & fields.infinity()) == fields.infinity()) {
    magnitude = std::bit_cast<double>(uint64_t{0x7ff} << kDoubleFraction |
                                      uint64_t{fraction} << (kDoubleFraction - fields.fraction));
  }
  return (bits & fields.sign()) != 0 ? -magnitude : magnitude;
}

uint64_t Encode(DType dtype, double value) {
  if (!IsFloat(dtype)) return static_cast<int64_t>(value);
  const Fields fields = FieldsOf(dtype);
  const uint32_t sign = std::signbit(value) ? fields.sign() : 0;
  if (!std::isfinite(value)) {
    const uint64_t top = std::bit_cast<uint64_t>(value) >> (kDoubleFraction - fields.fraction);
    return sign | fields.infinity() | static_cast<uint32_t>(top % fields.unit());
  }
  // A normal value's leading 1 carries into the exponent field.
  const auto below = static_cast<uint32_t>(ExponentOf(fields, value) + fields.bias() - 1);
  return sign |
         (below * fields.unit() + static_cast<uint32_t>(std::abs(value) / Ulp(dtype, value)));
}

}  // namespace convserve::testing
