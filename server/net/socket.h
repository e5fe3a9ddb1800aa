#pragma once

#include <sys/socket.h>

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace convserve {

// In digits. An IPv4 address reads the same whichever family of socket it came to.
struct Endpoint {
  std::string host;
  std::string port;

  std::strong_ordering operator<=>(const Endpoint&) const = default;
};

Endpoint EndpointOf(const sockaddr& address, socklen_t size);

// Does nothing on a socket that lacks the option.
void SetOption(int descriptor, int level, int name, int value);

// A connection's bytes so far, as the kernel counts them.
struct Progress {
  int64_t received = 0;
  int64_t delivered = 0;    // acknowledged by the peer
  int64_t undelivered = 0;  // written, and not yet acknowledged
};

// A connection that a front end owns, and may close at any time. Thread-safe.
class Socket {
 public:
  virtual ~Socket() = default;

  // Nothing once it is closed.
  virtual std::optional<Progress> progress() const = 0;
  // Resets the connection, which frees whatever is waiting to be written to it.
  virtual void HangUp() const = 0;
};

// Call it before the descriptor is handed over.
std::unique_ptr<const Socket> WatchTcp(int descriptor);

}  // namespace convserve
