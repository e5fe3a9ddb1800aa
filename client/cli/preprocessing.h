#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/command.h"
#include "convserve/client.h"
#include "pictures/preparation.h"

namespace convserve::cli {

// Turns a picture into a model's input, as the server would, with what the flags override.
class Preprocessing {
 public:
  // The flags are stored in this object, so it must not move afterwards.
  void AddFlags(Command& command);

  // Throws client::Error if `input` is not an image's, or nothing says how.
  client::Tensor Apply(pictures::Picture picture, const client::Model& model,
                       const client::TensorSpec& input) const;

 private:
  pictures::Settings Flags() const;
  pictures::Settings SettingsFor(const client::Model& model, const client::TensorSpec& input) const;

  bool imagenet_ = false;
  std::vector<int64_t> size_;
  int64_t resize_ = 0;
  bool stretch_ = false;
  bool letterbox_ = false;
  std::string filter_;
  std::vector<float> mean_;
  std::vector<float> std_;
  bool raw_ = false;
  bool bgr_ = false;
};

}  // namespace convserve::cli
