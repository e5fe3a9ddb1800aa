#pragma once

#include <functional>

#include "pictures/picture.h"

namespace convserve::pictures {

// Parts of a file, each of which may be empty.
struct Metadata {
  std::string_view exif;
  std::string_view xmp;
};

// An open file of some format, as it is stored. It reads the file's bytes in place.
struct Stored {
  Size size;
  int64_t pixel_bytes = 0;  // the most that `decode` takes for each pixel
  Metadata metadata;
  std::function<Picture(bool fine)> decode;  // once
};

Stored OpenJpeg(std::string_view file);
Stored OpenPng(std::string_view file);
Stored OpenWebp(std::string_view file);

// Keeps the first `channels` of each four samples. Returns whether any alpha was less than opaque.
template <typename Sample>
bool DropAlpha(std::vector<Sample>& samples, int64_t channels) {
  bool transparent = false;
  size_t kept = 0;
  for (size_t pixel = 0; pixel < samples.size(); pixel += 4) {
    transparent |= samples[pixel + 3] != static_cast<Sample>(-1);
    for (int64_t channel = 0; channel < channels; ++channel)
      samples[kept++] = samples[pixel + channel];
  }
  samples.resize(kept);
  return transparent;
}

inline const uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

}  // namespace convserve::pictures
