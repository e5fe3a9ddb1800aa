#pragma once

#include <string>
#include <string_view>

namespace convserve {

// An address that could be listened on a moment ago.
struct Address {
  std::string text;  // "unix:PATH", or HOST:PORT with the host in digits
  bool loopback = true;

  // With the port that was given out, which differs if 0 was asked for.
  std::string WithPort(int port) const;
};

// Refuses, by the name of `flag`, an address that is malformed, taken or not this machine's. gRPC
// and the metrics' HTTP server do not tell which, and gRPC takes over a socket file that is in use.
Address CheckAddress(std::string_view flag, const std::string& text, bool allow_unix);

}  // namespace convserve
