#pragma once

#include <filesystem>
#include <string>

#include "client/cli/command.h"
#include "convserve/client.h"

namespace convserve::client {
struct Recording;
}

namespace convserve::cli {

// The flags that say how to reach a server, which every subcommand shares.
class Remote {
 public:
  explicit Remote(Command& program);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;

  client::Client Connect() const { return client::Client(Open()); }
  std::shared_ptr<const client::Connection> Open(client::Recording* recording = nullptr) const;
  client::Timeout timeout() const { return client::Timeout(timeout_seconds_); }

 private:
  std::string addresses_ = "localhost:50051";
  std::optional<double> timeout_seconds_;
  std::filesystem::path token_file_;
  client::Access access_;
  std::optional<client::Priority> priority_;
};

// `info`, `health` and `models`.
void AddStatusCommands(Command& program, const Remote& remote);

}  // namespace convserve::cli
