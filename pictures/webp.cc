#include <webp/demux.h>

#include <memory>

#include "pictures/codec.h"

namespace convserve::pictures {
namespace {

// Two canvases of the library's, what a lossless frame is decoded in, and our copy.
constexpr int64_t kPixelBytes = 17;

// This decoder also takes a still picture, and gives an animation's first frame, as Pillow does.
Picture Decode(const WebPData& data, Size size) {
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* canvas = nullptr;
  int milliseconds = 0;
  if (!decoder || !WebPAnimDecoderGetNext(decoder.get(), &canvas, &milliseconds)) {
    throw Fault("the WebP is damaged");
  }
  Picture picture{size, 3, {canvas, canvas + size.height * size.width * 4}};
  picture.lost_transparency = DropAlpha(picture.pixels, picture.channels);
  return picture;
}

}  // namespace

Stored OpenWebp(std::string_view file) {
  const WebPData data{BytesOf(file), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> parts(WebPDemux(&data),
                                                                       WebPDemuxDelete);
  if (!parts) throw Fault("the WebP is cut short or damaged");
  const Size size{WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_HEIGHT),
                  WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_WIDTH)};
  const auto chunk = [&](const char* name) {
    WebPChunkIterator found{};
    WebPDemuxGetChunk(parts.get(), name, 1, &found);
    const std::string_view bytes(reinterpret_cast<const char*>(found.chunk.bytes),
                                 found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return bytes;
  };
  return {size, kPixelBytes, {chunk("EXIF"), chunk("XMP ")}, [=](bool /*fine*/) {
            return Decode(data, size);
          }};
}

}  // namespace convserve::pictures
