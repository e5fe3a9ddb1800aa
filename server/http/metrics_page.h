#pragma once

#include <functional>
#include <string>

#include "server/http/server.h"

namespace convserve::http {

// Serves /metrics. The metrics library has a server too, but Debian builds it without IPv6.
Server::Handler MetricsPage(std::function<std::string()> text);

}  // namespace convserve::http
