#include <libexif/exif-utils.h>
#include <spng.h>

#include <algorithm>
#include <memory>

#include "pictures/codec.h"

namespace convserve::pictures {
namespace {

using Context = std::shared_ptr<spng_ctx>;

void Check(int result) {
  if (result == SPNG_IO_EOF || result == SPNG_EIDAT_TOO_SHORT) throw Fault("the PNG is cut short");
  if (result != 0) throw Fault("the PNG is damaged: {}", spng_strerror(result));
}

// The library tells of what follows the pixels only once it has decoded those.
Metadata MetadataOf(std::string_view file) {
  Metadata found;
  for (size_t at = 8; at + 8 <= file.size();) {
    const size_t length = exif_get_long(BytesOf(file) + at, EXIF_BYTE_ORDER_MOTOROLA);
    const std::string_view type = file.substr(at + 4, 4);
    const std::string_view data = file.substr(at + 8, length);
    if (type == "eXIf") found.exif = data;
    if (type == "iTXt" && data.starts_with("XML:com.adobe.xmp")) found.xmp = data;
    at += length + 12;
  }
  return found;
}

// The chunks that pixels are made from. The library would inflate and keep any text or profile.
std::string WithoutExtras(std::string_view file) {
  std::string kept(file.substr(0, 8));
  for (size_t at = 8; at + 8 <= file.size();) {
    const size_t length = size_t{12} + exif_get_long(BytesOf(file) + at, EXIF_BYTE_ORDER_MOTOROLA);
    const std::string_view type = file.substr(at + 4, 4);
    const bool critical = (type[0] & 0x20) == 0;
    if (critical || type == "tRNS") kept += file.substr(at, length);
    at += length;
  }
  return kept;
}

Context Open(std::string_view file) {
  Context context(spng_ctx_new(0), spng_ctx_free);
  Check(spng_set_png_buffer(context.get(), file.data(), file.size()));
  return context;
}

template <typename Sample>
std::vector<Sample> Samples(std::string_view file, Picture& picture) {
  const std::string plain = WithoutExtras(file);
  std::vector<Sample> samples(picture.size.height * picture.size.width * 4);
  Check(spng_decode_image(Open(plain).get(), samples.data(), samples.size() * sizeof(Sample),
                          sizeof(Sample) == 1 ? SPNG_FMT_RGBA8 : SPNG_FMT_RGBA16,
                          SPNG_DECODE_TRNS));
  picture.lost_transparency = DropAlpha(samples, picture.channels);
  return samples;
}

}  // namespace

Stored OpenPng(std::string_view file) {
  spng_ihdr header{};
  Check(spng_get_ihdr(Open(file).get(), &header));
  const Size size{header.height, header.width};
  const bool wide = header.bit_depth == 16;
  const bool grey = header.color_type == SPNG_COLOR_TYPE_GRAYSCALE ||
                    header.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA;
  return {size, wide ? 11 : 4, MetadataOf(file), [=](bool fine) {
            Picture picture{size, grey ? 1 : 3};
            if (!wide) {
              picture.pixels = Samples<uint8_t>(file, picture);
              return picture;
            }
            std::vector<uint16_t> samples = Samples<uint16_t>(file, picture);
            picture.pixels.resize(samples.size());
            std::ranges::transform(samples, picture.pixels.begin(),
                                   [](int sample) { return (sample + 128) / 257; });
            if (fine) picture.fine = std::move(samples);
            return picture;
          }};
}

std::string EncodePng(const Picture& picture) {
  const Context context(spng_ctx_new(SPNG_CTX_ENCODER), spng_ctx_free);
  spng_ihdr header{
      .width = static_cast<uint32_t>(picture.size.width),
      .height = static_cast<uint32_t>(picture.size.height),
      .bit_depth = 8,
      .color_type = static_cast<uint8_t>(picture.channels == 1 ? SPNG_COLOR_TYPE_GRAYSCALE
                                                               : SPNG_COLOR_TYPE_TRUECOLOR)};
  std::string file;
  const auto append = [](spng_ctx* /*context*/, void* to, void* bytes, size_t size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), size);
    return 0;
  };
  Check(spng_set_png_stream(context.get(), append, &file));
  Check(spng_set_ihdr(context.get(), &header));
  Check(spng_encode_image(context.get(), picture.pixels.data(), picture.pixels.size(), SPNG_FMT_PNG,
                          SPNG_ENCODE_FINALIZE));
  return file;
}

}  // namespace convserve::pictures
