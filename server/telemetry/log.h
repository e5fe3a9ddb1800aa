#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace convserve {

// One line of valid UTF-8. Quotes and backslashes are left as they are, for people to read.
std::string Printable(std::string_view text);

// Writes one line to stderr for each event, whatever the text holds. Thread-safe.
class Log {
 public:
  enum class Level { kDebug, kInfo, kWarning, kError };
  using Fields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // `level` is debug, info, warning or error.
  Log(bool json, const std::string& level);

  bool Shows(Level level) const;
  // Empty fields are left out.
  void Write(Level level, std::string_view message, Fields fields = {}) const;

 private:
  bool json_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace convserve
