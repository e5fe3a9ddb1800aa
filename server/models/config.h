#pragma once

// config.pbtxt: reading it, and what it says of a model's calls.

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "inference/model_config.pb.h"
#include "kernels/tensor/clock.h"
#include "server/models/files.h"
#include "server/models/settings.h"
#include "server/scheduler/caller.h"

namespace convserve {

using inference::ModelConfig;

// The max_batch_size of a file that sets it to 0, which protobuf does not tell from leaving it out.
inline constexpr int kNoBatchAxis = -1;

// Empty if the file is absent. Refuses a syntax error or an unknown setting, with its line.
ModelConfig ReadConfig(const std::filesystem::path& file, FileReader& reader);

// What the config is for, such as "an ensemble", unless that is ONNX. Otherwise empty.
std::string ForeignBackend(const ModelConfig& config);

// Refuses a setting that we lack and that could change answers, or one that makes no sense.
void CheckConfig(const ModelConfig& config);

// `settings`, with what the config overrides.
ModelSettings Override(ModelSettings settings, const ModelConfig& config);

// How one call waits for the device.
struct Queueing {
  Priority priority = Priority::kNormal;
  std::optional<Duration> timeout;  // for its first batch to start
};

// From Triton's two parameters of a call. Each is 0 if the call does not give it.
Queueing QueueingOf(const ModelConfig& config, uint64_t level, uint64_t timeout_microseconds);

// In the order of DType.
inline constexpr auto kDataTypes = std::to_array<inference::DataType>(
    {inference::TYPE_FP32, inference::TYPE_FP16, inference::TYPE_BF16, inference::TYPE_INT8,
     inference::TYPE_UINT8, inference::TYPE_INT32, inference::TYPE_INT64, inference::TYPE_BOOL});

}  // namespace convserve
