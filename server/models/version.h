#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "server/models/interface.h"
#include "server/models/picture_rules.h"
#include "server/telemetry/model_meter.h"

namespace convserve {

// One version of a model, warm, with the config and labels that it loaded with. It never changes,
// and a call keeps the one that it began with.
struct ModelVersion {
  std::string version;
  ModelSettings settings;
  std::unique_ptr<const Model> model;
  Interface interface;
  ModelConfig given;
  ModelConfig config;      // complete
  std::string unlabelled;  // why labels that lie beside it could not be read
  PictureRules picture_rules = {};
  pictures::Scoring scoring = {};
  std::shared_ptr<ModelMeter> meter = nullptr;

  // Refuses, with what to add, if the input takes no pictures.
  pictures::Preparation PreparationOf(const Interface::Port& input) const;
};

// How this many prepared pictures go to the device, and what an input of `dtype` does with them.
TensorType PictureType(const pictures::Preparation& preparation, int64_t count,
                       pictures::Size size);
Scaling ScalingOf(const pictures::Preparation& preparation, DType dtype);

// Where a version is, and how it is to be served.
struct VersionSource {
  int64_t number;
  std::filesystem::path file;
  std::optional<std::filesystem::path> folder;  // the model's, if it has one
  ModelConfig config;
  const ModelVersion* predecessor =
      nullptr;  // Its labels and picture rules take the place of the model folder's.
};

// Reads every file through `reader`, which then knows what the result depends on. Leaves the meter
// unset. Refuses a version that cannot be served as its config says.
ModelVersion LoadVersion(const VersionSource& source, const ModelSettings& settings, Engine& engine,
                         FileReader& reader);

}  // namespace convserve
