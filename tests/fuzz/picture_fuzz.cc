// Any bytes are refused as a picture, or have the size that their header gave, and can be prepared.

#include <cstdlib>

#include "pictures/preparation.h"

namespace convserve::pictures {
namespace {

void Prepare(std::string_view file) {
  const Header header = ReadHeader(file);
  if (header.working_bytes > 4 << 20) return;
  const Picture picture = Decode(file, true);
  const auto [height, width] = header.size;
  if (picture.size != header.size ||
      std::ssize(picture.pixels) != height * width * picture.channels) {
    std::abort();
  }
  const std::vector<int64_t> shape = {1, file.size() % 2 == 0 ? 1 : 3, 5, 7};
  for (const Settings& settings :
       {Settings{{"fit", "crop"}, {"resize", "8"}, {"filter", "bicubic"}},
        Settings{{"fit", "letterbox"}, {"channels", "bgr"}}}) {
    std::vector<uint8_t> levels(shape[1] * shape[2] * shape[3]);
    Preparation(settings, shape).Apply(picture, levels.data());
  }
}

}  // namespace
}  // namespace convserve::pictures

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    convserve::pictures::Prepare({reinterpret_cast<const char*>(data), size});
  } catch (const convserve::pictures::Fault&) {
    return 0;
  }
  return 0;
}
