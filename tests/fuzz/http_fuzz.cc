// Any HTTP request is refused as bad input, or is computed and answered. An input is four lines and
// the body: the verb, the target, Content-Encoding and Inference-Header-Content-Length.

#include "server/http/request.h"
#include "server/wire/methods.h"
#include "tests/fuzz/answer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace http = convserve::http;
  namespace wire = convserve::wire;
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  const auto line = [&] {
    const std::string_view text = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    return text.empty() ? std::nullopt : convserve::Header(text);
  };
  const std::string_view verb = line().value_or("");
  const http::Match match = http::FindRoute(verb, line().value_or(""));
  if (match.route == nullptr || wire::IndexOf(match.route->op) == wire::Methods().size()) return 0;
  const http::Request request{match, line(), line(), rest};
  http::Response response;
  convserve::testing::Answer(
      [&](wire::Resources& resources) { return http::Decode(request, resources, response); });
  return 0;
}
