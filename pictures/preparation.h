#pragma once

// From a picture to a model's input. The functions throw Fault.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pictures/resample.h"

namespace convserve::pictures {

// By name, as config.pbtxt's parameters have them without "picture_". docs/pictures.md lists them.
using Settings = std::map<std::string, std::string>;

// A change of fit drops the settings that belong to the old one.
Settings Overridden(Settings settings, Settings changes);

// torchvision's, beneath what is `given`, for a model's input of this shape.
Settings ImageNet(std::span<const int64_t> shape, Settings given);

// Whether it is [N, C, H, W] or [N, H, W, C], with 1 or 3 channels.
bool TakesPictures(std::span<const int64_t> shape);

class Preparation {
 public:
  // Where a picture lies in the input.
  struct Placement {
    Size size;  // of the input
    Span rows;
    Span columns;
    int64_t top = 0;  // of the border
    int64_t left = 0;
    double scale = 1;  // of a letterbox
  };

  // For an input of this shape, in which an axis of any size is -1.
  Preparation(const Settings& settings, std::span<const int64_t> shape);

  bool planar() const { return planar_; }
  int64_t channels() const { return channels_; }
  bool letterboxes() const { return fit_ == Fit::kLetterbox; }
  // Nothing if that depends on the picture.
  std::optional<Size> size() const;

  Placement Place(Size picture) const;
  // The most that decoding and fitting take, beside the result.
  int64_t WorkingBytes(const Header& header) const;
  // Writes the input's levels: by row, then by column, then by channel, in the model's order.
  void Apply(Picture picture, uint8_t* to) const;

  // A float model gets level * gain + bias. Each has one for each channel, in the model's order.
  const std::vector<double>& gains() const { return gains_; }
  const std::vector<double>& biases() const { return biases_; }

 private:
  enum class Fit { kCrop, kStretch, kLetterbox, kShorter };

  void ReadGeometry(const Settings& settings, Size model);
  void ReadValues(const Settings& settings);
  Size Scaled(Size picture) const;

  bool planar_;
  int64_t channels_;
  Fit fit_;
  Filter filter_;
  Size size_;
  std::vector<double> resize_;  // the shorter side, or both
  double longest_ = 0;
  bool centre_down_ = false;
  uint8_t fill_ = 0;
  bool bgr_ = false;
  std::vector<double> gains_;
  std::vector<double> biases_;
};

}  // namespace convserve::pictures
