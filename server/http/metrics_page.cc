#include "server/http/metrics_page.h"

#include <utility>

namespace convserve::http {

Server::Handler MetricsPage(std::function<std::string()> text) {
  return [text = std::move(text)](Connections& /*connections*/,
                                  const std::shared_ptr<Exchange>& exchange) {
    const std::string_view target = exchange->target();
    Response response = Failure(404, "the metrics are at /metrics");
    try {
      if (target.substr(0, target.find('?')) == "/metrics") {
        response = {200, wire::Reply(text()), "text/plain; version=0.0.4; charset=utf-8"};
      }
    } catch (...) {
      response = Failure(500, CurrentError().what());
    }
    exchange->Respond(std::move(response), nullptr);
  };
}

}  // namespace convserve::http
