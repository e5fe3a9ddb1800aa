#include "server/http/routes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <array>
#include <optional>
#include <vector>

namespace convserve::http {
namespace {

// The first that fits is taken.
constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "/v2/health/live", "live"},
    {"GET", "/v2/health/ready", "ready"},
    {"GET", "/v2", "server_metadata"},
    {"GET", "/v2/models/stats", "model_statistics"},
    {"GET", "/v2/models/{name}", "model_metadata"},
    {"GET", "/v2/models/{name}/versions/{version}", "model_metadata"},
    {"GET", "/v2/models/{name}/ready", "model_ready"},
    {"GET", "/v2/models/{name}/versions/{version}/ready", "model_ready"},
    {"GET", "/v2/models/{name}/config", "model_config", "config"},
    {"GET", "/v2/models/{name}/versions/{version}/config", "model_config", "config"},
    {"GET", "/v2/models/{name}/stats", "model_statistics"},
    {"GET", "/v2/models/{name}/versions/{version}/stats", "model_statistics"},
    {"POST", "/v2/models/{model_name}/infer", "model_infer"},
    {"POST", "/v2/models/{model_name}/versions/{model_version}/infer", "model_infer"},
    {"POST", "/v1/models/{model}/classify", "classify"},
    {"POST", "/v1/models/{model}/versions/{version}/classify", "classify"},
    {"POST", "/v2/repository/index", "repository_index", "models"},
    {"POST", "/v2/repository/models/{model_name}/load", "repository_model_load"},
    {"POST", "/v2/repository/models/{model_name}/unload", "repository_model_unload"},
    {"GET", "/v2/systemsharedmemory/status", "shared_memory_status", "regions"},
    {"GET", "/v2/systemsharedmemory/region/{name}/status", "shared_memory_status", "regions"},
    {"POST", "/v2/systemsharedmemory/region/{name}/register", "shared_memory_register"},
    {"POST", "/v2/systemsharedmemory/unregister", "shared_memory_unregister"},
    {"POST", "/v2/systemsharedmemory/region/{name}/unregister", "shared_memory_unregister"},
    {"POST", "/v2/cudasharedmemory/unregister", "cuda_memory_unregister"},
    {"POST", "/v2/cudasharedmemory/region/{name}/unregister", "cuda_memory_unregister"},
});

std::string_view TakeSegment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/', 1));
  path.remove_prefix(segment.size());
  return segment;
}

std::string Unescape(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '%' && i + 2 < text.size() &&
                         absl::ascii_isxdigit(text[i + 1]) && absl::ascii_isxdigit(text[i + 2]);
    plain += escaped ? absl::HexStringToBytes({&text[i + 1], 2})[0] : text[i];
    if (escaped) i += 2;
  }
  return plain;
}

// `fields` may be null.
bool Fits(std::string_view form, std::string_view path,
          std::map<std::string, std::string>* fields) {
  while (!form.empty()) {
    const std::string_view wanted = TakeSegment(form);
    const std::string_view given = TakeSegment(path);
    if (!wanted.starts_with("/{") ? wanted != given : given.size() < 2) return false;
    if (fields != nullptr && wanted.starts_with("/{")) {
      (*fields)[std::string(wanted.substr(2, wanted.size() - 3))] = Unescape(given.substr(1));
    }
  }
  return path.empty() || path == "/";
}

}  // namespace

Match FindRoute(std::string_view verb, std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  Match match{.query = target.substr(std::min(path.size() + 1, target.size()))};
  for (const Route& route : kRoutes) {
    if (!Fits(route.path, path, nullptr)) continue;
    match.route = &route;
    if (route.verb != verb) continue;
    Fits(route.path, path, &match.fields);
    break;
  }
  return match;
}

}  // namespace convserve::http
