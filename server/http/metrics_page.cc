// The metrics library has a server too, but Debian builds it without IPv6.

#include "server/net/metrics_page.h"

#include <microhttpd.h>

#include <string_view>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

constexpr unsigned kIdleSeconds = 10;

MHD_Result Answer(void* text, MHD_Connection* connection, const char* path, const char* /*method*/,
                  const char* /*version*/, const char* /*body*/, size_t* /*body_bytes*/,
                  void** /*state*/) {
  unsigned status = MHD_HTTP_NOT_FOUND;
  std::string body = "The metrics are at /metrics.\n";
  try {
    if (std::string_view(path) == "/metrics") {
      body = (*static_cast<std::function<std::string()>*>(text))();
      status = MHD_HTTP_OK;
    }
  } catch (...) {
    return MHD_NO;
  }
  MHD_Response* response =
      MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY);
  MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  const MHD_Result result = MHD_queue_response(connection, status, response);
  MHD_destroy_response(response);
  return result;
}

}  // namespace

MetricsPage::MetricsPage(const Port& port, std::function<std::string()> text)
    : text_(std::move(text)),
      daemon_(MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr,
                               Answer, &text_, MHD_OPTION_LISTEN_SOCKET, port.descriptor(),
                               MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_END)) {
  if (daemon_ == nullptr) Refuse("cannot serve the metrics on {}", port.address());
}

MetricsPage::~MetricsPage() {
  MHD_quiesce_daemon(daemon_);  // Or it would close the port's descriptor.
  MHD_stop_daemon(daemon_);
}

}  // namespace convserve
