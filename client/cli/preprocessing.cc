#include "client/cli/preprocessing.h"

#include <utility>

#include "client/cli/elements.h"

namespace convserve::cli {

using client::Dtype;
using client::Error;
using client::Tensor;

void Preprocessing::AddFlags(Command& command) {
  command.Choice<bool>(
      {"--prepare", "Prepare pictures as torchvision does, not as the model's folder says"},
      {{"imagenet", true}}, imagenet_);
  command.Numbers({"--size", "The size that the model is given (its own)"}, "N|H,W", size_,
                  {1, 8192});
  command.Number({"--resize", "Scale the shorter side to this, and crop --size from the centre"},
                 resize_, {1, 16384});
  command.Switch({"--stretch", "Scale the whole picture to --size"}, stretch_);
  command.Switch(
      {"--letterbox", "Scale the whole picture to fit --size, and fill the rest with grey"},
      letterbox_);
  command.Choice<std::string>({"--filter", "How to scale"},
                              {{"bilinear", "bilinear"}, {"bicubic", "bicubic"}}, filter_);
  command.Numbers({"--mean", "Subtract this from values of 0 to 1"}, "N|R,G,B", mean_, {-1e6, 1e6});
  command.Numbers({"--std", "Then divide by this"}, "N|R,G,B", std_, {1e-6, 1e6});
  command.Switch({"--raw", "Start from values of 0 to 255, with a --mean of 0 and a --std of 1"},
                 raw_);
  command.Switch({"--bgr", "Last, put the channels in the order blue, green, red"}, bgr_);
}

pictures::Settings Preprocessing::Flags() const {
  if (stretch_ + letterbox_ + (resize_ > 0) > 1)
    throw Error("give one of --stretch, --letterbox and --resize");
  pictures::Settings flags;
  if (!mean_.empty() || !std_.empty()) flags["range"] = "1";
  if (raw_) flags = {{"range", "255"}, {"mean", "0"}, {"std", "1"}};
  if (stretch_ || letterbox_) flags["fit"] = stretch_ ? "stretch" : "letterbox";
  if (resize_ > 0) flags.insert({{"fit", "crop"}, {"resize", std::to_string(resize_)}});
  if (!size_.empty()) flags["size"] = fmt::format("{}", fmt::join(size_, ","));
  if (!filter_.empty()) flags["filter"] = filter_;
  if (!mean_.empty()) flags["mean"] = fmt::format("{}", fmt::join(mean_, ","));
  if (!std_.empty()) flags["std"] = fmt::format("{}", fmt::join(std_, ","));
  if (bgr_) flags["channels"] = "bgr";
  return flags;
}

pictures::Settings Preprocessing::SettingsFor(const client::Model& model,
                                              const client::TensorSpec& input) const {
  if (!pictures::TakesPictures(input.shape)) {
    throw Error("a picture needs an input of [N, C, H, W] or [N, H, W, C] with 1 or 3 channels, " +
                ("but the model takes " + ToString(input)));
  }
  const bool levels = input.dtype == Dtype::kUInt8;
  if (levels && !(mean_.empty() && std_.empty())) {
    throw Error("the model takes uint8 pixels, so --mean and --std do not apply");
  }
  pictures::Settings flags = Flags();
  if (imagenet_) return pictures::ImageNet(input.shape, std::move(flags));
  const bool complete =
      flags.contains("fit") && (levels || (flags.contains("mean") && flags.contains("std")));
  if (model.preparation.empty() && !complete) {
    throw Error(fmt::format(
        "the server does not know how to prepare a picture for {}. Give --prepare imagenet, or "
        "--resize, --stretch or --letterbox{}",
        model.name, levels ? "" : " together with --raw, or with --mean and --std"));
  }
  return pictures::Overridden(model.preparation, std::move(flags));
}

Tensor Preprocessing::Apply(pictures::Picture picture, const client::Model& model,
                            const client::TensorSpec& input) const try {
  const pictures::Preparation preparation(SettingsFor(model, input), input.shape);
  const auto [height, width] = preparation.Place(picture.size).size;
  const int64_t channels = preparation.channels();
  std::vector<uint8_t> levels(height * width * channels);
  preparation.Apply(std::move(picture), levels.data());
  std::vector<float> values(levels.begin(), levels.end());
  for (size_t i = 0; input.dtype != Dtype::kUInt8 && i < values.size(); ++i) {
    values[i] = values[i] * preparation.gains()[i % channels] + preparation.biases()[i % channels];
  }
  if (!preparation.planar()) return FromFloats(input.dtype, {1, height, width, channels}, values);
  return FromFloats(input.dtype, {1, channels, height, width}, values,
                    client::MemoryFormat::kChannelsLast);
} catch (const pictures::Fault& fault) {
  throw Error(fault.what());
}

}  // namespace convserve::cli
