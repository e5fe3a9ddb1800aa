#include "server/models/picture_rules.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/tensor/error.h"
#include "server/models/json.h"

namespace convserve {
namespace {

using pictures::Settings;

// Pillow's numbers for its filters.
constexpr int kBilinear = 2;
constexpr int kBicubic = 3;

// What one of transformers' image processors does where its file is silent.
struct Processor {
  std::string_view name;  // how its class, or its model's type, begins
  bool square;            // whether a lone number is both sides, or the shorter
  bool crops;
  int filter;
};

// Others have steps of their own, which their files do not spell out.
constexpr auto kProcessors = std::to_array<Processor>({
    {"vit", true, false, kBilinear},
    {"deit", true, true, kBicubic},
    {"beit", true, false, kBicubic},
    {"siglip", true, false, kBicubic},
    {"segformer", true, false, kBilinear},
    {"bit", false, true, kBicubic},
    {"clip", false, true, kBicubic},
    {"mobilenetv1", false, true, kBilinear},
    {"mobilenetv2", false, true, kBilinear},
    {"convnext", false, false, kBicubic},
    {"detr", false, false, kBilinear},
});

bool Flag(const Json& json, bool otherwise) { return IsNull(json) ? otherwise : json.bool_value(); }

double Number(const Json& json, double otherwise) {
  return IsNull(json) ? otherwise : json.number_value();
}

const Json& Required(const Json& json, const std::string& key) {
  if (IsNull(At(json, key))) Refuse("it has no {}", key);
  return At(json, key);
}

// A number, a list of them, or a height and a width.
std::string Listed(const Json& json) {
  if (json.has_struct_value()) {
    return Listed(Required(json, "height")) + "," + Listed(Required(json, "width"));
  }
  if (!json.has_list_value()) return fmt::format("{}", json.number_value());
  std::vector<double> numbers;
  for (const Json& value : json.list_value().values()) numbers.push_back(value.number_value());
  return fmt::format("{}", fmt::join(numbers, ","));
}

const Processor& ProcessorOf(const std::string& name) {
  if (name.empty()) Refuse("no file names the kind of processor");
  const std::string lower = absl::AsciiStrToLower(name);
  const std::string_view stem = std::string_view{lower}.substr(
      0, std::min(lower.find("imageprocessor"), lower.find("featureextractor")));
  const auto* found = std::ranges::find(kProcessors, stem, &Processor::name);
  if (found == kProcessors.end()) Refuse("we do not know the steps of {}", Quoted(name));
  return *found;
}

void ReadGeometry(const Json& file, const Processor& processor, Settings& settings) {
  if (!Flag(At(file, "do_resize"), true)) Refuse("do_resize is false");
  if (!IsNull(At(file, "pad_size"))) Refuse("pad_size is not supported");
  const Json& size = Required(file, "size");
  const Json& edge =
      size.has_number_value() && !processor.square ? size : At(size, "shortest_edge");
  const bool crops = Flag(At(file, "do_center_crop"), processor.crops);
  if (processor.name == "convnext" && !IsNull(edge)) {
    const bool warps = edge.number_value() >= 384;
    settings["fit"] = warps ? "stretch" : "crop";
    settings["size"] = Listed(edge);
    const double shorter = std::floor(edge.number_value() / Number(At(file, "crop_pct"), 0.875));
    if (!warps) settings["resize"] = fmt::format("{}", shorter);
  } else if (crops) {
    settings["fit"] = "crop";
    settings["size"] = Listed(Required(file, "crop_size"));
    settings["resize"] = !IsNull(edge)             ? Listed(edge)
                         : size.has_number_value() ? Listed(size) + "," + Listed(size)
                                                   : Listed(size);
  } else if (IsNull(edge)) {
    settings["fit"] = "stretch";
    settings["size"] = Listed(size);
  } else {
    settings["fit"] = "shorter";
    settings["resize"] = Listed(edge);
    for (const Json* longest : {&At(file, "max_size"), &At(size, "longest_edge")}) {
      if (!IsNull(*longest)) settings["longest"] = Listed(*longest);
    }
  }
  if (settings["fit"] == "crop") settings["centre"] = "down";
}

Settings FromTransformers(const Json& file, const Processor& processor) {
  Settings settings;
  ReadGeometry(file, processor, settings);
  const double filter = Number(At(file, "resample"), processor.filter);
  if (filter != kBilinear && filter != kBicubic)
    Refuse("resample is {}; expected 2 (bilinear) or 3 (bicubic)", filter);
  settings["filter"] = filter == kBilinear ? "bilinear" : "bicubic";
  const double factor = Number(At(file, "rescale_factor"), 1 / 255.0);
  settings["range"] =
      fmt::format("{:.9g}", Flag(At(file, "do_rescale"), true) ? 255 * factor : 255);
  if (Flag(At(file, "do_normalize"), true)) {
    settings["mean"] = Listed(Required(file, "image_mean"));
    settings["std"] = Listed(Required(file, "image_std"));
  }
  return settings;
}

Settings FromTimm(const Json& config) {
  const auto& shape = Required(config, "input_size").list_value().values();
  if (shape.size() != 3) Refuse("its input_size is not [C, H, W]");
  const double height = shape[1].number_value();
  const double width = shape[2].number_value();
  const double share = Number(At(config, "crop_pct"), 0.875);
  const std::string& mode = At(config, "crop_mode").string_value();
  const bool squashes = mode == "squash";
  if (!squashes && ((!mode.empty() && mode != "center") || height != width)) {
    Refuse("only a squash and a square centre crop are supported, not {} at {} x {}", Quoted(mode),
           width, height);
  }
  std::string resize = fmt::format("{}", std::floor(height / share));
  if (squashes) resize += fmt::format(",{}", std::floor(width / share));
  return {{"fit", "crop"},
          {"size", fmt::format("{},{}", height, width)},
          {"resize", resize},
          {"filter", Required(config, "interpolation").string_value()},
          {"mean", Listed(Required(config, "mean"))},
          {"std", Listed(Required(config, "std"))}};
}

}  // namespace

PictureRules FindPictureRules(std::span<const std::filesystem::path> folders, FileReader& reader) {
  const auto nearest = [&](const char* name, std::string_view needed) {
    for (const std::filesystem::path& folder : folders) {
      if (Json json = ReadJson(folder / name, reader, needed); !IsNull(json)) return json;
    }
    return Json();
  };
  PictureRules rules;
  try {
    const Json config = nearest("config.json", "multi_label_classification");
    if (At(config, "problem_type").string_value() == "multi_label_classification") {
      rules.scoring = pictures::Scoring::kSigmoid;
    }
    const Json timm = At(nearest("config.json", "\"pretrained_cfg\""), "pretrained_cfg");
    const Json file = IsNull(timm) ? nearest("preprocessor_config.json", "") : Json();
    if (!IsNull(timm)) rules.settings = FromTimm(timm);
    if (IsNull(file)) return rules;
    std::string kind = At(file, "image_processor_type").string_value();
    if (kind.empty()) kind = At(file, "feature_extractor_type").string_value();
    if (kind.empty()) kind = At(nearest("config.json", "model_type"), "model_type").string_value();
    rules.settings = FromTransformers(file, ProcessorOf(kind));
  } catch (const Error& error) {
    rules.fault =
        fmt::format("the preparation in the model's JSON cannot be followed: {}", error.what());
  }
  return rules;
}

bool ApplyParameters(const ModelConfig& config, PictureRules& rules) {
  constexpr std::string_view kPrefix = "picture_";
  Settings own;
  for (const auto& [name, parameter] : config.parameters()) {
    const std::string& value = parameter.string_value();
    if (name.starts_with(kPrefix)) own[name.substr(kPrefix.size())] = value;
    if (name != "scores") continue;
    const auto& names = pictures::kScoringNames;
    const auto* found = std::ranges::find(names, value);
    if (found == names.end()) {
      Refuse("config.pbtxt: the parameter scores is {}; expected {}", Quoted(value),
             fmt::join(names, " or "));
    }
    rules.scoring = static_cast<pictures::Scoring>(found - names.begin());
  }
  if (own.empty()) return false;
  // What could not be read must not be replaced by defaults.
  if (!rules.fault.empty() &&
      !(own.contains("fit") && own.contains("mean") && own.contains("std"))) {
    rules.fault += ". In its place, config.pbtxt needs picture_fit, picture_mean and picture_std";
    return false;
  }
  rules.settings = pictures::Overridden(std::move(rules.settings), std::move(own));
  rules.fault.clear();
  return true;
}

}  // namespace convserve
