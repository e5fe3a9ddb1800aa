#include "server/telemetry/log.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wrappers.pb.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

namespace convserve {
namespace {

spdlog::level::level_enum ToSpdlog(Log::Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels[static_cast<size_t>(level)];
}

std::string JsonString(std::string_view text) {
  google::protobuf::StringValue value;
  value.set_value(Printable(text));
  std::string json;
  google::protobuf::util::MessageToJsonString(value, &json);
  return json;
}

}  // namespace

std::string Printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  std::string result;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && (quoted[i + 1] == '"' || quoted[i + 1] == '\\')) ++i;
    result += quoted[i];
  }
  return result;
}

Log::Log(bool json, const std::string& level)
    : json_(json),
      logger_(
          std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::stderr_sink_mt>())) {
  logger_->set_level(spdlog::level::from_str(level));
  logger_->set_pattern(
      json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})" : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
      spdlog::pattern_time_type::utc);
}

bool Log::Shows(Level level) const { return logger_->should_log(ToSpdlog(level)); }

void Log::Write(Level level, std::string_view message, Fields fields) const {
  if (!Shows(level)) return;
  std::string line = json_ ? "\"message\":" + JsonString(message) : Printable(message);
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    line += json_ ? fmt::format(",\"{}\":{}", name, JsonString(value))
                  : fmt::format(" {}={:?}", name, value);
  }
  logger_->log(ToSpdlog(level), line);
}

}  // namespace convserve
