#pragma once

// Which method a request is for.

#include <map>
#include <string>
#include <string_view>

namespace convserve::http {

struct Route {
  std::string_view verb;
  // A segment in braces is a field of the method's request.
  std::string_view path;
  std::string_view op;         // a wire::Method's, or "live" or "ready"
  std::string_view only = {};  // The reply is this field of the response.
};

struct Match {
  const Route* route = nullptr;  // That of another verb, if none has this one. Null if none fits.
  std::map<std::string, std::string> fields = {};
  std::string_view query = {};
};

Match FindRoute(std::string_view verb, std::string_view target);

}  // namespace convserve::http
