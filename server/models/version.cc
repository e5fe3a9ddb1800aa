#include "server/models/version.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace convserve {
namespace {

namespace fs = std::filesystem;

// Those that may hold files about the version, the nearest first.
std::vector<fs::path> FoldersOf(const VersionSource& source) {
  if (!source.folder) return {};
  std::vector<fs::path> folders = {source.file.parent_path()};
  while (folders.back() != *source.folder) folders.push_back(folders.back().parent_path());
  if (source.predecessor != nullptr) folders.pop_back();
  return folders;
}

// Labels that no config asks for are no reason to refuse a model, so this returns their fault.
std::string AddLabels(const VersionSource& source, std::vector<Interface::Port>& outputs,
                      FileReader& reader) {
  if (!source.folder) return "";
  const auto port = [&](const std::string& name) {
    return std::ranges::find(outputs, name, &Interface::Port::name);
  };
  if (source.predecessor != nullptr) {
    for (const Interface::Port& before : source.predecessor->interface.outputs) {
      if (port(before.name) != outputs.end()) port(before.name)->labels = before.labels;
    }
  }
  bool named = false;
  for (const auto& output : source.config.output()) {
    if (output.label_filename().empty()) continue;
    named = true;
    if (source.predecessor != nullptr) continue;
    port(output.name())->labels =
        ReadLabels((*source.folder / output.label_filename()).lexically_normal(), reader);
  }
  if (named) return "";

  try {
    if (Labels found = FindLabels(FoldersOf(source), reader); !found.empty())
      outputs[0].labels = std::move(found);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

// A model that takes tensors is served whatever others' files say of pictures. Its own config must
// be right.
void AddPictureRules(const VersionSource& source, ModelVersion& version, Engine& engine,
                     FileReader& reader) {
  PictureRules& rules = version.picture_rules = FindPictureRules(FoldersOf(source), reader);
  if (source.predecessor != nullptr && rules.settings.empty())
    rules = source.predecessor->picture_rules;
  const bool configured = ApplyParameters(source.config, rules);
  version.scoring = version.model->gives_probabilities()
                        ? pictures::Scoring::kNone
                        : rules.scoring.value_or(pictures::Scoring::kSoftmax);
  if (rules.settings.empty()) return;

  const std::vector<Interface::Port>& inputs = version.interface.inputs;
  const auto image = std::ranges::find_if(
      inputs, [](const auto& input) { return pictures::TakesPictures(input.type.shape); });
  const Interface::Port& input = image != inputs.end() ? *image : inputs[0];
  try {
    const pictures::Preparation preparation = version.PreparationOf(input);
    const std::optional<pictures::Size> size = preparation.size();
    if (inputs.size() > 1 || !size) return;
    const TensorType type =
        PictureType(preparation, std::max<int64_t>(input.type.batch(), 1), *size);
    version.model->Warm({&type, 1}, {{0, ScalingOf(preparation, input.type.dtype)}}, engine);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    if (configured) Refuse("config.pbtxt: {}", error.what());
    rules = {.fault = error.what(), .scoring = rules.scoring};
  }
}

}  // namespace

pictures::Preparation ModelVersion::PreparationOf(const Interface::Port& input) const {
  const DType dtype = input.type.dtype;
  if (!pictures::TakesPictures(input.type.shape) || input.reshape ||
      (!IsFloat(dtype) && dtype != DType::kUInt8)) {
    Refuse(
        "input {} is {}{}. A picture needs floats or uint8 of [N, C, H, W] or [N, H, W, C], with 1 "
        "or "
        "3 channels",
        Quoted(input.name), ToString(input.type), input.reshape ? ", reshaped" : "");
  }
  if (picture_rules.settings.empty()) {
    Refuse(
        "{}. Put the model in a folder with Hugging Face's preprocessor_config.json or timm's "
        "config.json, or with a config.pbtxt such as this, which is torchvision's preparation: "
        "parameters {{ key: \"picture_fit\" value {{ string_value: \"crop\" }} }} "
        "parameters {{ key: \"picture_resize\" value {{ string_value: \"256\" }} }} "
        "parameters {{ key: \"picture_size\" value {{ string_value: \"224\" }} }} "
        "parameters {{ key: \"picture_mean\" value {{ string_value: \"0.485,0.456,0.406\" }} }} "
        "parameters {{ key: \"picture_std\" value {{ string_value: \"0.229,0.224,0.225\" }} }}",
        picture_rules.fault.empty() ? "nothing says how to prepare this model's pictures"
                                    : picture_rules.fault);
  }
  try {
    return {picture_rules.settings, input.type.shape};
  } catch (const pictures::Fault& fault) {
    Refuse("{}", fault.what());
  }
}

TensorType PictureType(const pictures::Preparation& preparation, int64_t count,
                       pictures::Size size) {
  const int64_t channels = preparation.channels();
  if (!preparation.planar()) return {DType::kUInt8, {count, size.height, size.width, channels}};
  return {DType::kUInt8, {count, channels, size.height, size.width}, Format::kChannelsLast};
}

// A model that takes uint8 normalizes for itself.
Scaling ScalingOf(const pictures::Preparation& preparation, DType dtype) {
  if (dtype == DType::kUInt8) return {};
  return {preparation.gains(), preparation.biases(), preparation.planar()};
}

ModelVersion LoadVersion(const VersionSource& source, const ModelSettings& settings, Engine& engine,
                         FileReader& reader) {
  const ModelSettings own = Override(settings, source.config);
  const int64_t limit = own.budget.total;
  std::ifstream bytes = reader.Open(source.file, limit, ", set by --memory-limit");
  auto model = std::make_unique<const Model>(
      onnx::ReadNetwork(bytes, {source.file, limit, std::bind_front(&FileReader::Note, &reader)}),
      own, engine);
  Interface interface(*model, source.config);
  std::string unlabelled = AddLabels(source, interface.outputs, reader);
  for (const auto& types : interface.WarmUps(source.config)) model->Warm(types, {}, engine);
  ModelConfig config = interface.Complete(source.config, own.max_batch);
  ModelVersion version{std::to_string(source.number), own,           std::move(model),
                       std::move(interface),          source.config, std::move(config),
                       std::move(unlabelled)};
  AddPictureRules(source, version, engine, reader);
  return version;
}

}  // namespace convserve
