#include "server/models/config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// Keeps sums of times far from overflow.
Duration Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kDay = std::chrono::hours(24);
  return std::chrono::microseconds(std::min<uint64_t>(count, kDay.count()));
}

struct FirstError final : google::protobuf::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, message);
  }

  std::string text;
};

std::optional<Precision> PrecisionOf(const ModelConfig& config) {
  const auto found = config.parameters().find("precision");
  if (found == config.parameters().end()) return std::nullopt;
  const std::string& name = found->second.string_value();
  const auto* known = std::ranges::find(kPrecisionNames, name);
  if (known == kPrecisionNames.end()) {
    Refuse("config.pbtxt: the parameter precision is {}; expected {}", Quoted(name),
           fmt::join(kPrecisionNames, " or "));
  }
  return static_cast<Precision>(known - kPrecisionNames.begin());
}

void RefuseIf(bool set, std::string_view setting) {
  if (set) Refuse("config.pbtxt sets {}, which we lack, and which could change answers", setting);
}

void CheckInside(std::string_view setting, const std::string& name) {
  const std::filesystem::path path = std::filesystem::path(name).lexically_normal();
  if (path.is_absolute() || (!path.empty() && *path.begin() == "..")) {
    Refuse("config.pbtxt: {} is {}, which is not inside the model's folder", setting, Quoted(name));
  }
}

}  // namespace

ModelConfig ReadConfig(const std::filesystem::path& file, FileReader& reader) {
  ModelConfig config;
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  google::protobuf::TextFormat::ParseInfoTree places;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(&places);
  if (!parser.ParseFromString(reader.Text(file).value_or(""), &config)) {
    Refuse("config.pbtxt, {}", error.text);
  }
  // An escape can spell bytes that no reply may hold.
  if (!ModelConfig().ParseFromString(config.SerializeAsString())) {
    Refuse("config.pbtxt has a string that is not UTF-8");
  }
  if (config.max_batch_size() < 0) Refuse("config.pbtxt: max_batch_size is negative");
  const auto* size = ModelConfig::descriptor()->FindFieldByName("max_batch_size");
  if (config.max_batch_size() == 0 && places.GetLocation(size, -1).line >= 0) {
    config.set_max_batch_size(kNoBatchAxis);
  }
  return config;
}

std::string ForeignBackend(const ModelConfig& config) {
  if (config.has_ensemble_scheduling() || config.platform() == "ensemble") return "an ensemble";
  const std::string& backend = config.backend();
  const std::string& platform = config.platform();
  if (!backend.empty() && backend != "onnxruntime") return "the backend " + Quoted(backend);
  if (!platform.empty() && platform != "onnxruntime_onnx")
    return "the platform " + Quoted(platform);
  return "";
}

void CheckConfig(const ModelConfig& config) {
  RefuseIf(config.has_sequence_batching(), "sequence_batching");
  RefuseIf(config.model_transaction_policy().decoupled(), "model_transaction_policy.decoupled");
  RefuseIf(!config.batch_input().empty(), "batch_input");
  RefuseIf(!config.batch_output().empty(), "batch_output");
  RefuseIf(!config.cc_model_filenames().empty(), "cc_model_filenames");
  RefuseIf(!config.model_operations().op_library_filename().empty(), "model_operations");
  RefuseIf(!config.model_repository_agents().agents().empty(), "model_repository_agents");
  const auto check_port = [](const auto& port) {
    RefuseIf(port.is_shape_tensor(), "is_shape_tensor");
    RefuseIf(port.is_non_linear_format_io(), "is_non_linear_format_io");
  };
  for (const auto& input : config.input()) {
    check_port(input);
    RefuseIf(input.allow_ragged_batch(), "allow_ragged_batch");
  }
  for (const auto& output : config.output()) {
    check_port(output);
    CheckInside("label_filename", output.label_filename());
  }
  CheckInside("default_model_filename", config.default_model_filename());
  PrecisionOf(config);

  const auto& policy = config.version_policy();
  if ((policy.has_latest() && policy.latest().num_versions() == 0) ||
      (policy.has_specific() && policy.specific().versions().empty())) {
    Refuse("config.pbtxt: version_policy chooses no version");
  }
  const uint64_t levels = config.dynamic_batching().priority_levels();
  const uint64_t usual = config.dynamic_batching().default_priority_level();
  if (levels > 0 && (usual == 0 || usual > levels)) {
    Refuse("config.pbtxt: default_priority_level is {}; expected 1 to {}", usual, levels);
  }
}

ModelSettings Override(ModelSettings settings, const ModelConfig& config) {
  settings.precision = std::min(PrecisionOf(config).value_or(settings.precision), settings.loosest);
  if (config.max_batch_size() > 0) settings.max_batch = config.max_batch_size();
  if (const auto& batching = config.dynamic_batching();
      batching.has_max_queue_delay_microseconds()) {
    settings.max_batch_delay = Microseconds(batching.max_queue_delay_microseconds());
  }
  return settings;
}

// In Triton 1 is the highest level, and one that is 0 or past the last means the default.
Queueing QueueingOf(const ModelConfig& config, uint64_t level, uint64_t timeout_microseconds) {
  const auto& batching = config.dynamic_batching();
  const bool has_levels = batching.priority_levels() > 0;
  const uint64_t usual = has_levels ? batching.default_priority_level() : 2;
  if (level == 0 || (has_levels && level > batching.priority_levels())) level = usual;
  Queueing queueing{level < usual    ? Priority::kHigh
                    : level == usual ? Priority::kNormal
                                     : Priority::kLow};

  const auto own = batching.priority_queue_policy().find(level);
  const bool has_own = has_levels && own != batching.priority_queue_policy().end();
  const auto& policy = has_own ? own->second : batching.default_queue_policy();
  uint64_t timeout = policy.default_timeout_microseconds();
  if (policy.allow_timeout_override() && timeout_microseconds > 0) {
    timeout = std::min(timeout > 0 ? timeout : UINT64_MAX, timeout_microseconds);
  }
  if (timeout > 0 && policy.timeout_action() == inference::ModelQueuePolicy::REJECT) {
    queueing.timeout = Microseconds(timeout);
  }
  return queueing;
}

}  // namespace convserve
