#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <memory>

// These need <cstdio> first.
#include <jpeglib.h>

// And this needs that.
#include <jerror.h>

#include "pictures/codec.h"

namespace convserve::pictures {
namespace {

// Each scan of a few bytes costs a pass over the whole picture. Encoders write about ten.
constexpr int kMostScans = 100;

class Reader {
 public:
  explicit Reader(std::string_view file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = CountScans;
    try {
      Guard([&] {
        jpeg_create_decompress(&jpeg_);
        jpeg_.progress = &progress_;
        jpeg_mem_src(&jpeg_, BytesOf(file), file.size());
        jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, KeepMetadata);
        jpeg_read_header(&jpeg_, TRUE);
      });
    } catch (...) {
      jpeg_destroy_decompress(&jpeg_);
      throw;
    }
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { jpeg_destroy_decompress(&jpeg_); }

  Size size() const { return {jpeg_.image_height, jpeg_.image_width}; }

  // A file of several scans keeps 16 bits for each sample until the last.
  int64_t pixel_bytes() { return jpeg_.num_components * (jpeg_has_multiple_scans(&jpeg_) ? 3 : 1); }

  const Metadata& metadata() const { return metadata_; }

  Picture Decode() {
    if (jpeg_.num_components == 2 || jpeg_.num_components > 4) {
      throw Fault("the JPEG has {} channels; expected 1, 3 or 4", jpeg_.num_components);
    }
    Guard([&] { jpeg_start_decompress(&jpeg_); });
    if (LacksScans()) throw Fault("the JPEG is cut short");
    Picture picture{size(), jpeg_.output_components};
    const int64_t row_bytes = picture.size.width * picture.channels;
    picture.pixels.resize(picture.size.height * row_bytes);
    std::vector<JSAMPROW> rows(picture.size.height);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = &picture.pixels[y * row_bytes];
    Guard([&] {
      while (jpeg_.output_scanline < rows.size()) {
        jpeg_read_scanlines(&jpeg_, &rows[jpeg_.output_scanline],
                            rows.size() - jpeg_.output_scanline);
      }
    });
    if (picture.channels == 4) FromInks(picture);
    return picture;
  }

 private:
  // The library fails by a jump, so `work` must hold nothing that has a destructor.
  template <typename Work>
  void Guard(const Work& work) {
    if (setjmp(exit_) == 0) return work();
    if (jpeg_.input_scan_number > kMostScans) throw Fault("the JPEG has over {} scans", kMostScans);
    if (ended_ || errors_.msg_code == JWRN_HIT_MARKER) throw Fault("the JPEG is cut short");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    throw Fault("the JPEG is damaged, or of a rare kind: {}", message.data());
  }

  static Reader& Of(j_common_ptr jpeg) { return *static_cast<Reader*>(jpeg->client_data); }

  [[noreturn]] static void Fail(j_common_ptr jpeg) { std::longjmp(Of(jpeg).exit_, 1); }

  // The library would go on after these, with made-up pixels. A file that lacks only its end marker
  // is whole.
  static void Warn(j_common_ptr jpeg, int /*level*/) {
    switch (jpeg->err->msg_code) {
      case JWRN_JPEG_EOF: Of(jpeg).ended_ = true; break;
      case JWRN_HIT_MARKER:
      case JWRN_HUFF_BAD_CODE:
      case JWRN_MUST_RESYNC:
      case JWRN_BOGUS_PROGRESSION: Fail(jpeg);
      default: break;
    }
  }

  static void CountScans(j_common_ptr jpeg) {
    if (Of(jpeg).jpeg_.input_scan_number > kMostScans) Fail(jpeg);
  }

  // The library's own keeping of segments copies each, and takes time by the square of their count.
  static boolean KeepMetadata(j_decompress_ptr jpeg) {
    jpeg_source_mgr& source = *jpeg->src;
    Reader& reader = Of(reinterpret_cast<j_common_ptr>(jpeg));
    const std::string_view rest(reinterpret_cast<const char*>(source.next_input_byte),
                                source.bytes_in_buffer);
    const size_t length =
        rest.size() < 2 ? 2
                        : std::max(source.next_input_byte[0] << 8 | source.next_input_byte[1], 2);
    if (length > rest.size()) {
      reader.ended_ = true;
      Fail(reinterpret_cast<j_common_ptr>(jpeg));
    }
    const std::string_view text = rest.substr(2, length - 2);
    if (text.starts_with("Exif") && reader.metadata_.exif.empty()) reader.metadata_.exif = text;
    if (text.starts_with("http://ns.adobe.com/xap/")) reader.metadata_.xmp = text;
    source.next_input_byte += length;
    source.bytes_in_buffer -= length;
    return TRUE;
  }

  // A file that ends between two scans gives no warning. A channel gets its table at its first
  // scan.
  bool LacksScans() const {
    for (int channel = 0; channel < jpeg_.num_components; ++channel) {
      if (jpeg_.comp_info[channel].quant_table == nullptr) return true;
      if (jpeg_.coef_bits != nullptr && std::ranges::count(jpeg_.coef_bits[channel], 0) < DCTSIZE2)
        return true;
    }
    return false;
  }

  // Like Pillow, this takes the inks to be inverted, as Photoshop writes them.
  static void FromInks(Picture& picture) {
    for (size_t pixel = 0; pixel < picture.pixels.size(); pixel += 4) {
      uint8_t* inks = &picture.pixels[pixel];
      for (int channel = 0; channel < 3; ++channel)
        inks[channel] = (inks[channel] * inks[3] + 127) / 255;
    }
    DropAlpha(picture.pixels, picture.channels = 3);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
  bool ended_ = false;
  Metadata metadata_;
};

}  // namespace

Stored OpenJpeg(std::string_view file) {
  const auto reader = std::make_shared<Reader>(file);
  return {reader->size(), reader->pixel_bytes(), reader->metadata(),
          [reader](bool /*fine*/) { return reader->Decode(); }};
}

}  // namespace convserve::pictures
