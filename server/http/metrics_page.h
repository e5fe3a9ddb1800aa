#pragma once

#include <functional>
#include <string>

#include "server/net/port.h"

struct MHD_Daemon;

namespace convserve {

// Serves /metrics over HTTP, on a thread of its own, for as long as it lives.
class MetricsPage {
 public:
  // `port` must outlive it.
  MetricsPage(const Port& port, std::function<std::string()> text);
  MetricsPage(const MetricsPage&) = delete;
  MetricsPage& operator=(const MetricsPage&) = delete;
  ~MetricsPage();

 private:
  std::function<std::string()> text_;
  MHD_Daemon* daemon_;
};

}  // namespace convserve
