#include "client/cli/random.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "client/cli/command.h"
#include "client/cli/elements.h"

namespace convserve::cli {

using client::Dtype;
using client::Error;

client::Tensor RandomTensor(Dtype dtype, const client::Shape& shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 28;
  int64_t elements = 1;
  for (const int64_t axis : shape) {
    if (axis < 1 || axis > kMaxElements / elements) {
      throw Error("expected axes of 1 or more, and at most 2^28 elements");
    }
    elements *= axis;
  }
  const bool integers = SizeOf(dtype) == 1 || dtype == Dtype::kInt32;
  const bool flags = dtype == Dtype::kInt64 || dtype == Dtype::kBool;
  const float low = dtype == Dtype::kUInt8 ? 0 : integers ? -128 : -1;
  std::uniform_real_distribution<float> uniform(low, low + (integers ? 255 : 2));
  std::minstd_rand random(elements);
  std::vector<float> values(elements);
  std::ranges::generate(values, [&] { return flags ? random() % 2 : uniform(random); });
  return FromFloats(dtype, shape, values);
}

client::Tensor ParseRandom(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 2));
  const client::Shape shape = Command::ParseNumbers<int64_t>(parts[1]);
  for (const Dtype dtype : {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBFloat16, Dtype::kInt8,
                            Dtype::kUInt8, Dtype::kInt32, Dtype::kInt64, Dtype::kBool}) {
    if (parts.size() == 2 || parts[2] == Name(dtype)) return RandomTensor(dtype, shape);
  }
  throw Error("expected the dtype float32, float16, bfloat16, int8, uint8, int32, int64 or bool");
}

}  // namespace convserve::cli
