#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace convserve::http {

// UTF-8 text as a JSON string.
inline std::string JsonText(std::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') json += '\\';
    if (static_cast<unsigned char>(letter) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      json += letter;
    }
  }
  return json + '"';
}

}  // namespace convserve::http
