#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "pictures/classes.h"
#include "pictures/preparation.h"
#include "server/models/config.h"

namespace convserve {

// What the files beside a model say of its pictures and its scores.
struct PictureRules {
  pictures::Settings settings;  // empty if they say nothing
  std::string fault = {};       // why what they say cannot be followed
  std::optional<pictures::Scoring> scoring = {};
};

// From the first of `folders` that has Hugging Face's preprocessor_config.json or timm's
// config.json.
PictureRules FindPictureRules(std::span<const std::filesystem::path> folders, FileReader& reader);

// `rules`, with what the config's parameters override. Returns whether any is about pictures.
bool ApplyParameters(const ModelConfig& config, PictureRules& rules);

}  // namespace convserve
