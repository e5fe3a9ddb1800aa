#include "server/net/address.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <memory>
#include <system_error>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

constexpr std::string_view kUnix = "unix:";

[[noreturn]] void RefuseErrno() { Refuse("{}", std::generic_category().message(errno)); }

void CheckSocketFile(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    Refuse("the path must have 1 to {} bytes", sizeof(address.sun_path) - 1);
  }
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const int trial = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const absl::Cleanup closer = [trial] { close(trial); };
  if (std::filesystem::is_socket(path)) {
    if (connect(trial, generic, sizeof(address)) == 0) Refuse("Address already in use");
    return;  // Left by a server that was killed; gRPC replaces it.
  }
  if (std::filesystem::exists(path)) Refuse("a file that is not a socket is there");
  if (bind(trial, generic, sizeof(address)) != 0) RefuseErrno();
  unlink(path.c_str());
}

Address CheckHostAndPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  int port = -1;
  if (colon == std::string::npos || colon == 0 ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > 65535) {
    Refuse("expected HOST:PORT, such as 127.0.0.1:50051, or 0.0.0.0:50051 for every interface");
  }
  std::string host = text.substr(0, colon);
  if (host.front() == '[' && host.back() == ']') host = host.substr(1, host.size() - 2);
  // Many clients try only this address of localhost's two.
  if (host == "localhost") host = "127.0.0.1";

  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int failure = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (failure != 0) Refuse("{}", gai_strerror(failure));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  const int trial = socket(found->ai_family, SOCK_STREAM, 0);
  if (trial < 0) RefuseErrno();
  const absl::Cleanup closer = [trial] { close(trial); };
  const int on = 1;
  setsockopt(trial, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(trial, found->ai_addr, found->ai_addrlen) != 0) RefuseErrno();

  std::array<char, NI_MAXHOST> digits{};
  getnameinfo(found->ai_addr, found->ai_addrlen, digits.data(), digits.size(), nullptr, 0,
              NI_NUMERICHOST);
  host = found->ai_family == AF_INET6 ? fmt::format("[{}]", digits.data()) : digits.data();
  return {fmt::format("{}:{}", host, port), host.starts_with("127.") || host == "[::1]"};
}

}  // namespace

std::string Address::WithPort(int port) const {
  return text.starts_with(kUnix) ? text
                                 : text.substr(0, text.rfind(':') + 1) + std::to_string(port);
}

Address CheckAddress(std::string_view flag, const std::string& text, bool allow_unix) {
  try {
    if (!allow_unix || !text.starts_with(kUnix)) return CheckHostAndPort(text);
    CheckSocketFile(text.substr(kUnix.size()));
    return {text};
  } catch (const std::exception& error) {
    Refuse("cannot listen on {} ({}): {}", text, flag, error.what());
  }
}

}  // namespace convserve
