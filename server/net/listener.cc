#include "server/net/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>

#include <system_error>
#include <utility>

namespace convserve {
namespace {

using namespace std::chrono_literals;

// The usual soft limit of 1,024 is for programs that call select.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void SetUpTcp(int descriptor) {
  SetOption(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
  // Finds, in a minute, a caller whose machine has gone without a word. gRPC's own pings would
  // queue behind a reply on a slow link, and end it.
  SetOption(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  SetOption(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  SetOption(descriptor, IPPROTO_TCP, TCP_KEEPCNT, 3);
}

}  // namespace

Listener::Listener(const Port& port, Connections& connections, const Log& log,
                   std::function<void(int)> adopt)
    : port_(port), connections_(connections), log_(log), adopt_(std::move(adopt)) {
  RaiseDescriptorLimit();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void Listener::Run(const std::stop_token& stop) {
  // This wakes the poll, and refuses those who connect later.
  const std::stop_callback wake(stop, [&] { shutdown(port_.descriptor(), SHUT_RDWR); });
  Time warned = Time::min();
  while (!stop.stop_requested()) {
    pollfd waiting{.fd = port_.descriptor(), .events = POLLIN};
    poll(&waiting, 1, -1);
    const int failure = Accept();
    // Any other failure is that of one connection.
    if (failure != EMFILE && failure != ENFILE && failure != ENOBUFS && failure != ENOMEM) continue;
    if (warned + 1min <= Clock::now()) {
      warned = Clock::now();
      log_.Write(Log::Level::kWarning, "new connections wait until others close",
                 {{"error", std::generic_category().message(failure)}});
    }
    std::this_thread::sleep_for(10ms);
  }
}

int Listener::Accept() {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  auto& address = reinterpret_cast<sockaddr&>(peer);
  const int descriptor = accept4(port_.descriptor(), &address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (descriptor < 0) return errno;
  if (!port_.is_unix()) {
    SetUpTcp(descriptor);
    connections_.Add(descriptor, EndpointOf(address, size), WatchTcp(descriptor), Clock::now());
  }
  adopt_(descriptor);
  return 0;
}

}  // namespace convserve
