#include "client/cli/picture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "client/cli/elements.h"

namespace convserve::cli {
namespace {

using client::Error;
using client::MemoryFormat;
using client::Shape;
using client::Tensor;

constexpr int kWidening = 257;  // 65535 / 255

std::string Levels(const std::vector<float>& values, bool normalize) {
  double low = INFINITY;
  double high = -INFINITY;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  std::string levels(values.size(), 0);
  std::transform(values.begin(), values.end(), levels.begin(), [&](double value) {
    if (normalize && high > low) value = (value - low) * 255 / (high - low);
    return static_cast<uint8_t>(value > 0 ? std::nearbyint(std::min(value, 255.0)) : 0);
  });
  return levels;
}

}  // namespace

Tensor ToTensor(const pictures::Picture& picture) {
  const Shape shape = {1, picture.channels, picture.size.height, picture.size.width};
  if (std::ranges::all_of(picture.fine, [](int sample) { return sample % kWidening == 0; })) {
    return Tensor::Of(shape, picture.pixels, MemoryFormat::kChannelsLast);
  }
  std::vector<float> values(picture.fine.begin(), picture.fine.end());
  for (float& value : values) value /= kWidening;
  return Tensor::Of(shape, values, MemoryFormat::kChannelsLast);
}

std::string EncodePng(const Tensor& tensor, bool normalize) {
  Shape shape = tensor.shape();
  while (shape.size() == 2 || shape.size() == 3) shape.insert(shape.begin(), 1);
  if (shape.size() != 4 || shape[0] != 1 || (shape[1] != 1 && shape[1] != 3) ||
      tensor.bytes().empty()) {
    throw Error(
        fmt::format("a PNG holds one image of 1 or 3 channels, but the output is {}; "
                    "write it to a .npy file",
                    ToString(tensor)));
  }
  const int64_t channels = shape[1];
  const int64_t height = shape[2];
  const int64_t width = shape[3];
  pictures::CheckSize({height, width});
  std::string levels = Levels(Floats(tensor), normalize);
  if (tensor.format() == MemoryFormat::kContiguous) {
    levels = Gather(levels.data(), 1, {height * width, channels}, {1, height * width});
  }
  return pictures::EncodePng({{height, width}, channels, {levels.begin(), levels.end()}});
}

}  // namespace convserve::cli
