#pragma once

// HTTP/1.1 over TCP or TLS, knowing nothing of what is served.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/net/connections.h"
#include "server/net/port.h"
#include "server/pipeline/headers.h"
#include "server/telemetry/log.h"
#include "server/wire/reply.h"

namespace convserve::http {

struct Response {
  int status = 200;
  wire::Reply body = {};
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers = {};
  bool last = false;  // of its connection
};

// {"error": message}
Response Failure(int status, std::string_view message);

// A request whose headers have come. It must get one Respond, and until then its accessors may be
// used. Thread-safe; callbacks run on the connection's thread.
class Exchange {
 public:
  enum class Arrival { kWhole, kTooLarge, kMalformed, kCutShort };

  virtual ~Exchange() = default;

  virtual std::string_view verb() const = 0;
  virtual std::string_view target() const = 0;
  virtual Header FindHeader(const char* name) const = 0;
  // Nothing if the body comes in chunks.
  virtual std::optional<uint64_t> body_bytes() const = 0;
  virtual const Endpoint& peer() const = 0;

  // Until this, the body stays with the sender. Once it is whole, `gone` is called if the peer
  // hangs up before the response.
  virtual void Read(int64_t limit, std::function<void(Arrival, std::string body)> done,
                    std::function<void()> gone) = 0;
  // Cuts short a Read that is under way.
  virtual void StopReading() = 0;

  // `done` is called once the response is with the kernel, or cannot be. If it is null, the
  // connection counts as idle from now.
  virtual void Respond(Response response, std::function<void()> done) = 0;
  virtual void HangUp() = 0;
};

// Serves a port on threads of its own, until it is destroyed.
class Server {
 public:
  using Handler = std::function<void(Connections&, const std::shared_ptr<Exchange>&)>;

  // `tls` gives the certificates, if it has any. `handler` must not block or throw.
  Server(const Port& port, const Config& tls, int threads, const Log& log, Handler handler);
  ~Server();

  Connections& connections() { return connections_; }

 private:
  struct State;
  Connections connections_;
  std::unique_ptr<State> state_;
};

}  // namespace convserve::http
