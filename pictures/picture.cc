#include "pictures/picture.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "pictures/codec.h"

namespace convserve::pictures {
namespace {

// What the libraries keep beside the pixels: tables, and some rows.
constexpr int64_t kFixedBytes = 256 << 10;
constexpr int64_t kBytesPerSide = 256;

using Opener = Stored (*)(std::string_view);

Opener OpenerOf(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return OpenJpeg;
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return OpenPng;
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") return OpenWebp;
  return nullptr;
}

Stored Open(std::string_view file) {
  const Opener open = OpenerOf(file);
  if (file.empty()) throw Fault("the picture is empty");
  if (open == nullptr) throw Fault("the picture is not a JPEG, PNG or WebP file");
  Stored stored = open(file);
  CheckSize(stored.size);
  return stored;
}

std::optional<int> ExifOrientation(std::string_view segment) {
  if (segment.empty()) return std::nullopt;
  constexpr std::string_view kMark("Exif\0\0", 6);
  std::string exif(segment.substr(0, UINT16_MAX));  // The library reads no further.
  if (!exif.starts_with(kMark)) exif.insert(0, kMark);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(BytesOf(exif), exif.size()), exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2)
    return std::nullopt;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

int XmpOrientation(std::string_view xmp) {
  for (const std::string_view before : {"tiff:Orientation=\"", "<tiff:Orientation>"}) {
    const size_t at = xmp.find(before);
    if (at != std::string_view::npos && at + before.size() < xmp.size())
      return xmp[at + before.size()] - '0';
  }
  return 1;
}

// From 1, which is upright, to 8.
int OrientationOf(const Metadata& metadata) {
  const int orientation = ExifOrientation(metadata.exif).value_or(XmpOrientation(metadata.xmp));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Size Upright(Size size, int orientation) {
  return orientation >= 5 ? Size{size.width, size.height} : size;
}

template <typename Sample>
void Turn(std::vector<Sample>& samples, Size stored, int64_t channels, int orientation) {
  if (orientation == 1 || samples.empty()) return;
  const Size size = Upright(stored, orientation);
  int64_t down = stored.width * channels;
  int64_t across = channels;
  int64_t first = 0;
  if (orientation >= 5) std::swap(down, across);
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {
    first += (size.width - 1) * across;
    across = -across;
  }
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {
    first += (size.height - 1) * down;
    down = -down;
  }
  std::vector<Sample> turned(samples.size());
  Sample* to = turned.data();
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const Sample* from = &samples[first + y * down + x * across];
      for (int64_t channel = 0; channel < channels; ++channel) *to++ = from[channel];
    }
  }
  samples = std::move(turned);
}

}  // namespace

bool IsPicture(std::string_view file) { return OpenerOf(file) != nullptr; }

void CheckSize(Size size) {
  if (std::max(size.height, size.width) > kLongestSide || size.height * size.width > kMostPixels) {
    throw Fault("{} x {} pixels is past the limit of {} in all, and {} on a side", size.width,
                size.height, kMostPixels, kLongestSide);
  }
}

Header ReadHeader(std::string_view file) {
  const Stored stored = Open(file);
  const int orientation = OrientationOf(stored.metadata);
  const auto [height, width] = stored.size;
  return {Upright(stored.size, orientation),
          height * width * (stored.pixel_bytes + (orientation == 1 ? 0 : 3)) +
              (height + width) * kBytesPerSide + kFixedBytes};
}

Picture Decode(std::string_view file, bool fine) {
  const Stored stored = Open(file);
  const int orientation = OrientationOf(stored.metadata);
  Picture picture = stored.decode(fine);
  Turn(picture.pixels, stored.size, picture.channels, orientation);
  Turn(picture.fine, stored.size, picture.channels, orientation);
  picture.size = Upright(stored.size, orientation);
  return picture;
}

}  // namespace convserve::pictures
