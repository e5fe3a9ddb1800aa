#include "server/net/port.h"

#include <absl/strings/numbers.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <system_error>

#include "kernels/tensor/error.h"
#include "server/net/socket.h"

namespace convserve {
namespace {

constexpr std::string_view kUnix = "unix:";
constexpr int kStream = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

void Require(int result) {
  if (result < 0) Refuse("{}", std::generic_category().message(errno));
}

}  // namespace

Port::Port(std::string_view flag, const std::string& address, bool allow_unix) : address_(address) {
  try {
    if (allow_unix && address.starts_with(kUnix)) {
      OpenFile(address.substr(kUnix.size()));
    } else {
      OpenHostAndPort(address);
    }
    Require(listen(descriptor_, SOMAXCONN));
  } catch (const std::exception& error) {
    Close();
    Refuse("cannot listen on {} ({}): {}", address, flag, error.what());
  }
}

Port::~Port() { Close(); }

void Port::Close() {
  if (descriptor_ >= 0) close(descriptor_);
  if (is_unix()) unlink(file_.c_str());
}

void Port::OpenFile(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    Refuse("the path must have 1 to {} bytes", sizeof(address.sun_path) - 1);
  }
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  Require(descriptor_ = socket(AF_UNIX, kStream, 0));
  if (std::filesystem::is_socket(path)) {
    if (connect(descriptor_, generic, sizeof(address)) == 0 || errno == EAGAIN) {
      Refuse("Address already in use");
    }
    Require(unlink(path.c_str()));  // It was left by a server that was killed.
  }
  if (std::filesystem::exists(path)) Refuse("a file that is not a socket is there");
  Require(bind(descriptor_, generic, sizeof(address)));
  file_ = path;
}

void Port::OpenHostAndPort(const std::string& text) {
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

  const auto resolve = [&](const std::string& name) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    const int failure = getaddrinfo(name.c_str(), std::to_string(port).c_str(), &hints, &found);
    if (failure != 0) Refuse("{}", gai_strerror(failure));
    return std::shared_ptr<addrinfo>(found, freeaddrinfo);
  };
  std::shared_ptr<addrinfo> local = resolve(host);
  host = EndpointOf(*local->ai_addr, local->ai_addrlen).host;
  // Either wildcard means both families, or the one that the machine has.
  if (host == "0.0.0.0" || host == "::") {
    descriptor_ = socket(AF_INET6, kStream, 0);
    local = resolve(descriptor_ >= 0 ? "::" : "0.0.0.0");
  }
  if (descriptor_ < 0) Require(descriptor_ = socket(local->ai_family, kStream, 0));
  SetOption(descriptor_, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  SetOption(descriptor_, SOL_SOCKET, SO_REUSEADDR, 1);
  Require(bind(descriptor_, local->ai_addr, local->ai_addrlen));
  Require(getsockname(descriptor_, local->ai_addr, &local->ai_addrlen));
  const std::string given = EndpointOf(*local->ai_addr, local->ai_addrlen).port;
  address_ = (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + given;
  loopback_ = host.starts_with("127.") || host == "::1";
}

}  // namespace convserve
