#pragma once

// JPEG, PNG and WebP. A picture comes out upright, as Pillow's does after exif_transpose, and its
// alpha is dropped. The functions throw Fault.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pictures/fault.h"

namespace convserve::pictures {

// A few bytes of a file can claim gigabytes of pixels.
inline constexpr int64_t kMostPixels = int64_t{1} << 27;
inline constexpr int64_t kLongestSide = 65'535;

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

struct Picture {
  Size size;
  int64_t channels = 3;         // or 1, for grey
  std::vector<uint8_t> pixels;  // by row, then by column, then by channel
  // The same from 0 to 65,535, if the file has 16 bits and they were asked for.
  std::vector<uint16_t> fine = {};
  bool lost_transparency = false;
};

// What can be told without decoding.
struct Header {
  Size size;
  int64_t working_bytes = 0;  // the most that decoding takes, with its result
};

bool IsPicture(std::string_view file);
Header ReadHeader(std::string_view file);
Picture Decode(std::string_view file, bool fine = false);

void CheckSize(Size size);
std::string EncodePng(const Picture& picture);

}  // namespace convserve::pictures
