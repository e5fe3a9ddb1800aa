#include "pictures/preparation.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace convserve::pictures {
namespace {

constexpr auto kNames =
    std::to_array<std::string_view>({"fit", "size", "resize", "longest", "filter", "centre", "fill",
                                     "range", "mean", "std", "channels"});
constexpr double kLargestSize = 16384;

bool IsChannels(int64_t size) { return size == 1 || size == 3; }

// Hugging Face's exporter leaves every axis open, and its models take N, C, H, W in colour.
bool IsPlanar(std::span<const int64_t> shape) {
  return IsChannels(shape[1]) || (shape[1] < 0 && !IsChannels(shape[3]));
}

int64_t ChannelsOf(std::span<const int64_t> shape) {
  return shape[IsPlanar(shape) ? 1 : 3] == 1 ? 1 : 3;
}

// The place of the setting's value among `choices`. Without `required`, 0 if there is none.
size_t Choice(const Settings& settings, const std::string& name,
              std::initializer_list<std::string_view> choices, bool required = false) {
  const auto found = settings.find(name);
  if (found == settings.end() && !required) return 0;
  const std::string value = found != settings.end() ? found->second : "";
  const auto* chosen = std::ranges::find(choices, value);
  if (chosen == choices.end()) {
    throw Fault("the picture's {} is {:?}; expected {}", name, value, fmt::join(choices, " or "));
  }
  return chosen - choices.begin();
}

// One number, or `count` of them. Empty if the setting is absent.
std::vector<double> Numbers(const Settings& settings, const std::string& name, size_t count,
                            double least, double most) {
  const auto found = settings.find(name);
  if (found == settings.end()) return {};
  std::vector<double> numbers;
  for (const auto text :
       absl::StrSplit(found->second, absl::ByAnyChar(", []()"), absl::SkipEmpty())) {
    double& number = numbers.emplace_back();
    if (!absl::SimpleAtod(text, &number) || !(number >= least && number <= most)) {
      throw Fault("the picture's {} is {:?}; expected numbers from {} to {}", name, found->second,
                  least, most);
    }
  }
  if (numbers.size() != 1 && numbers.size() != count) {
    throw Fault("the picture's {} has {} numbers; expected one{}", name, numbers.size(),
                count > 1 ? fmt::format(", or {}", count) : "");
  }
  return numbers;
}

double NumberOr(const std::vector<double>& numbers, size_t index, double otherwise) {
  return numbers.empty() ? otherwise : numbers[std::min(index, numbers.size() - 1)];
}

int64_t Side(double pixels) { return std::max<int64_t>(static_cast<int64_t>(pixels), 1); }

// Grey is ITU-R 601 luma, in Pillow's fixed point.
void ToGrey(Picture& picture) {
  std::vector<uint8_t>& pixels = picture.pixels;
  for (size_t i = 0; i < pixels.size() / 3; ++i) {
    pixels[i] =
        (19595 * pixels[3 * i] + 38470 * pixels[3 * i + 1] + 7471 * pixels[3 * i + 2] + 32768) >>
        16;
  }
  pixels.resize(pixels.size() / 3);
  picture.channels = 1;
}

}  // namespace

bool TakesPictures(std::span<const int64_t> shape) {
  return shape.size() == 4 && (IsPlanar(shape) || IsChannels(shape[3]));
}

Settings Overridden(Settings settings, Settings changes) {
  if (changes.contains("fit") && settings.contains("fit") && changes["fit"] != settings["fit"]) {
    settings.erase("resize");
    if (changes["fit"] == "shorter") settings.erase("size");
  }
  changes.merge(settings);
  return changes;
}

Settings ImageNet(std::span<const int64_t> shape, Settings given) {
  if (!TakesPictures(shape)) return given;
  const bool planar = IsPlanar(shape);
  const bool grey = ChannelsOf(shape) == 1;
  const auto known = [&](int axis) {
    return shape[axis + planar] > 0 ? shape[axis + planar] : 224;
  };
  given.emplace("size", fmt::format("{},{}", known(1), known(2)));
  if (given.emplace("fit", "crop").first->second == "crop") {
    const int64_t longest = Side(std::ranges::max(Numbers(given, "size", 2, 1, kLargestSize)));
    given.emplace("resize", std::to_string(longest * 256 / 224));
  }
  given.emplace("mean", grey ? "0.449" : "0.485,0.456,0.406");
  given.emplace("std", grey ? "0.226" : "0.229,0.224,0.225");
  return given;
}

Preparation::Preparation(const Settings& settings, std::span<const int64_t> shape) {
  for (const auto& [name, value] : settings) {
    if (std::ranges::count(kNames, name) > 0) continue;
    throw Fault("a picture has no setting {:?}; it has {}", name, fmt::join(kNames, ", "));
  }
  if (!TakesPictures(shape)) {
    throw Fault(
        "a picture needs an input of [N, C, H, W] or [N, H, W, C] with 1 or 3 channels, not [{}]",
        fmt::join(shape, ", "));
  }
  planar_ = IsPlanar(shape);
  channels_ = ChannelsOf(shape);
  ReadGeometry(settings, {shape[1 + planar_], shape[2 + planar_]});
  ReadValues(settings);
}

void Preparation::ReadGeometry(const Settings& settings, Size model) {
  fit_ =
      static_cast<Fit>(Choice(settings, "fit", {"crop", "stretch", "letterbox", "shorter"}, true));
  filter_ = static_cast<Filter>(Choice(settings, "filter", {"bilinear", "bicubic"}));
  centre_down_ = Choice(settings, "centre", {"even", "down"}) == 1;
  fill_ = static_cast<uint8_t>(NumberOr(Numbers(settings, "fill", 1, 0, 255), 0, 114));
  resize_ = Numbers(settings, "resize", fit_ == Fit::kCrop ? 2 : 1, 1, kLargestSize);
  longest_ = NumberOr(Numbers(settings, "longest", 1, 1, kLargestSize), 0, kLargestSize);
  const bool resizes = fit_ == Fit::kCrop || fit_ == Fit::kShorter;
  if (resizes == resize_.empty()) {
    throw Fault("the picture's fit is {}, which {} resize", settings.at("fit"),
                resizes ? "needs a" : "takes no");
  }
  if (fit_ == Fit::kShorter) {
    if (model.height < 0 && model.width < 0 && !settings.contains("size")) return;
    throw Fault("the picture's fit keeps its shape, but its size or the model's is fixed");
  }

  const std::vector<double> given = Numbers(settings, "size", 2, 1, kLargestSize);
  if (given.empty() && (model.height < 0 || model.width < 0)) {
    throw Fault("the model takes any size, so the picture's size must be given");
  }
  size_ = given.empty() ? model : Size{Side(given.front()), Side(given.back())};
  if ((model.height > 0 && size_.height != model.height) ||
      (model.width > 0 && size_.width != model.width)) {
    throw Fault("the picture's size is {},{}, but the model takes {},{}", size_.height, size_.width,
                model.height, model.width);
  }
  CheckSize(size_);
  Place(size_);  // It refuses a crop that no picture could fill.
}

void Preparation::ReadValues(const Settings& settings) {
  bgr_ = Choice(settings, "channels", {"rgb", "bgr"}) == 1 && channels_ == 3;
  const double range = NumberOr(Numbers(settings, "range", 1, 1e-6, 1e6), 0, 1);
  const std::vector<double> means = Numbers(settings, "mean", channels_, -1e6, 1e6);
  const std::vector<double> deviations = Numbers(settings, "std", channels_, 1e-6, 1e6);
  for (int64_t i = 0; i < channels_; ++i) {
    const size_t channel = bgr_ ? 2 - i : i;
    gains_.push_back(range / 255 / NumberOr(deviations, channel, 1));
    biases_.push_back(-NumberOr(means, channel, 0) / NumberOr(deviations, channel, 1));
  }
}

std::optional<Size> Preparation::size() const {
  return fit_ == Fit::kShorter ? std::nullopt : std::optional(size_);
}

Size Preparation::Scaled(Size picture) const {
  if (resize_.size() == 2) return {Side(resize_[0]), Side(resize_[1])};
  const auto shorter = static_cast<double>(std::min(picture.height, picture.width));
  const auto longer = static_cast<double>(std::max(picture.height, picture.width));
  double side = std::floor(resize_[0]);
  if (fit_ == Fit::kShorter && longer / shorter * side > longest_)
    side = longest_ * shorter / longer;
  const Size tall{Side(side * longer / shorter), Side(std::nearbyint(side))};
  return picture.height > picture.width ? tall : Size{tall.width, tall.height};
}

Preparation::Placement Preparation::Place(Size picture) const {
  const auto whole = [](int64_t size) { return Span{size, 0, size}; };
  if (fit_ == Fit::kStretch) return {size_, whole(size_.height), whole(size_.width)};
  if (fit_ == Fit::kLetterbox) {
    const double scale =
        std::min(1.0 * size_.height / picture.height, 1.0 * size_.width / picture.width);
    const int64_t height = Side(std::nearbyint(scale * picture.height));
    const int64_t width = Side(std::nearbyint(scale * picture.width));
    return {
        size_, whole(height), whole(width), (size_.height - height) / 2, (size_.width - width) / 2,
        scale};
  }
  const Size scaled = Scaled(picture);
  if (fit_ == Fit::kShorter) return {scaled, whole(scaled.height), whole(scaled.width)};
  if (scaled.height < size_.height || scaled.width < size_.width) {
    throw Fault("a resize of {} leaves less than the crop of {},{}", fmt::join(resize_, ","),
                size_.height, size_.width);
  }
  const auto middle = [&](int64_t all, int64_t kept) {
    const double margin = static_cast<double>(all - kept) / 2;
    return Span{all, static_cast<int64_t>(centre_down_ ? margin : std::nearbyint(margin)), kept};
  };
  return {size_, middle(scaled.height, size_.height), middle(scaled.width, size_.width)};
}

int64_t Preparation::WorkingBytes(const Header& header) const {
  const Placement place = Place(header.size);
  return header.working_bytes + ResampleBytes(header.size, place.rows, place.columns);
}

void Preparation::Apply(Picture picture, uint8_t* to) const {
  if (picture.channels > channels_) ToGrey(picture);
  const auto [size, rows, columns, top, left, scale] = Place(picture.size);
  const int64_t pixels = size.height * size.width;
  if (letterboxes()) std::fill_n(to, pixels * picture.channels, fill_);
  Resample(picture, rows, columns, filter_, to + (top * size.width + left) * picture.channels,
           size.width * picture.channels);
  if (picture.channels < channels_) {
    for (int64_t i = pixels - 1; i >= 0; --i) std::fill_n(to + 3 * i, 3, uint8_t{to[i]});
  }
  for (int64_t i = 0; bgr_ && i < pixels; ++i) std::swap(to[3 * i], to[3 * i + 2]);
}

}  // namespace convserve::pictures
