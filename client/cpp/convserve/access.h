#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace convserve::client {

// How a client and its servers know each other. The files are PEM. Naming any of them turns TLS on.
struct Access {
  // Sent as a bearer token, without the white space around it. Without TLS it goes only to loopback
  // or a Unix socket.
  std::optional<std::string> token{};
  // The authority that signed the servers' certificates. By default, those that the system trusts.
  std::filesystem::path ca{};
  // The client's own certificate and its key, for mutual TLS.
  std::filesystem::path cert{};
  std::filesystem::path key{};
  // Turns TLS on when no file does.
  bool tls = false;
  // Lets a token go anywhere without TLS, because something else protects the link.
  bool private_link = false;
};

}  // namespace convserve::client
