#include "tests/support/match.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <string>

#include "kernels/tensor/error.h"

namespace convserve::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

bool ElementMatches(double actual, const Expected& expected, size_t index) {
  const double value = expected.array.values[index];
  if (std::bit_cast<uint64_t>(actual) == std::bit_cast<uint64_t>(value)) return true;
  if (expected.bounds.empty()) return false;
  if (std::isnan(value)) return std::isnan(actual);
  const double bound = expected.bounds[index];
  if (bound == 0 || std::isinf(value)) return false;
  if (std::isinf(actual)) {
    return actual == RoundTo(expected.array.type.dtype, value + std::copysign(bound, actual));
  }
  return std::abs(actual - value) <= bound ||
         (actual == 0 && std::abs(value) < expected.flushes_below);
}

Shape Coordinates(const Shape& shape, int64_t index) {
  Shape result = shape;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    result[axis] = index % shape[axis];
  }
  return result;
}

}  // namespace

::testing::AssertionResult Matches(const Array& actual, const Expected& expected) {
  if (actual.type != expected.array.type) {
    return AssertionFailure() << "got " << Describe(actual.type) << ", expected "
                              << Describe(expected.array.type);
  }
  constexpr int kShown = 4;
  int64_t wrong = 0;
  std::string examples;
  for (int64_t i = 0; i < std::ssize(actual.values); ++i) {
    if (ElementMatches(actual.values[i], expected, i) || ++wrong > kShown) continue;
    examples +=
        fmt::format("\n  at {}: got {}, expected {} within {}",
                    ToString(Coordinates(actual.type.shape, i)), actual.values[i],
                    expected.array.values[i], expected.bounds.empty() ? 0 : expected.bounds[i]);
  }
  if (wrong == 0) return AssertionSuccess();
  return AssertionFailure() << wrong << " wrong in " << Describe(actual.type) << examples;
}

::testing::AssertionResult Refuses(const std::function<void()>& action,
                                   const std::vector<std::string_view>& phrases) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != ErrorCode::kInvalidArgument) {
      return AssertionFailure() << "wrong code for: " << message;
    }
    for (const std::string_view phrase : phrases) {
      if (message.find(phrase) == std::string_view::npos) {
        return AssertionFailure() << '"' << phrase << "\" is not in: " << message;
      }
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "accepted; expected a refusal with \"" << phrases.front() << '"';
}

}  // namespace convserve::testing
