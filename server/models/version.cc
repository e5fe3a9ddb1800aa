#include "server/models/version.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace convserve {
namespace {

namespace fs = std::filesystem;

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

  std::vector<fs::path> folders = {source.file.parent_path()};
  while (folders.back() != *source.folder) folders.push_back(folders.back().parent_path());
  if (source.predecessor != nullptr) folders.pop_back();
  try {
    if (Labels found = FindLabels(folders, reader); !found.empty())
      outputs[0].labels = std::move(found);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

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
  for (const auto& types : interface.WarmUps(source.config)) model->Warm(types, engine);
  ModelConfig config = interface.Complete(source.config, own.max_batch);
  return {std::to_string(source.number), own,           std::move(model),
          std::move(interface),          source.config, std::move(config),
          std::move(unlabelled)};
}

}  // namespace convserve
