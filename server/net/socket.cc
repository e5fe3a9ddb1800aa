#include "server/net/socket.h"

#include <absl/strings/strip.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace convserve {
namespace {

// Tells a socket from a later one with the same number. 0 if there is none.
ino_t InodeOf(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

class TcpSocket final : public Socket {
 public:
  explicit TcpSocket(int descriptor) : descriptor_(descriptor), inode_(InodeOf(descriptor)) {}

  std::optional<Progress> progress() const override {
    tcp_info info{};
    socklen_t size = sizeof(info);
    int undelivered = 0;
    // The inode comes last: if it is still ours, it was all along.
    if (getsockopt(descriptor_, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        ioctl(descriptor_, SIOCOUTQ, &undelivered) != 0 || InodeOf(descriptor_) != inode_) {
      return std::nullopt;
    }
    return Progress{static_cast<int64_t>(info.tcpi_bytes_received),
                    static_cast<int64_t>(info.tcpi_bytes_acked), undelivered};
  }

  void HangUp() const override {
    // A copy of the descriptor cannot come to mean another socket.
    const int copy = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) return;
    if (InodeOf(copy) == inode_) {
      const linger reset{.l_onoff = 1, .l_linger = 0};
      setsockopt(copy, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
      shutdown(copy, SHUT_RDWR);
    }
    close(copy);
  }

 private:
  const int descriptor_;
  const ino_t inode_;
};

}  // namespace

Endpoint EndpointOf(const sockaddr& address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(&address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string digits = host.data();
  const bool mapped = digits.find('.') != std::string::npos;
  return {mapped ? std::string(absl::StripPrefix(digits, "::ffff:")) : digits, port.data()};
}

void SetOption(int descriptor, int level, int name, int value) {
  setsockopt(descriptor, level, name, &value, sizeof(value));
}

std::unique_ptr<const Socket> WatchTcp(int descriptor) {
  return std::make_unique<TcpSocket>(descriptor);
}

}  // namespace convserve
