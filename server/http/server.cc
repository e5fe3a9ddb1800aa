// The one file that includes Boost, which is slow to compile.

#include "server/http/server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <deque>
#include <list>
#include <thread>

#include "server/http/json_text.h"
#include "server/net/listener.h"

namespace convserve::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using boost::system::error_code;
using Malformed = beast::http::error;
using Executor = asio::io_context::executor_type;

constexpr size_t kMostHeaderBytes = 16 << 10;
constexpr size_t kHeaderRead = 4 << 10;
constexpr size_t kBodyRead = 128 << 10;
// Longer than the 60 s for which load balancers keep an idle connection.
constexpr Duration kLongestIdle = std::chrono::seconds(75);
constexpr size_t kMostIdle = 1024;

class Session;
using Begun = std::function<void(const std::shared_ptr<Exchange>&)>;

// A thread and its connections. One is idle unless a call of its own is under way, so that includes
// a handshake, headers that trickle in, and a body that is being discarded.
class Loop {
 public:
  using Idle = std::list<std::pair<Time, Session*>>;

  explicit Loop(size_t most_idle) : most_idle_(most_idle) {
    Tick();
    thread_ = std::jthread([this] { context_.run(); });
  }
  ~Loop() { context_.stop(); }

  Executor executor() { return context_.get_executor(); }
  Idle::iterator Rest(Session& session) {
    Evict(most_idle_ - 1);
    return idle_.insert(idle_.end(), {Clock::now(), &session});
  }
  void Wake(Idle::iterator place) { idle_.erase(place); }

 private:
  // Closes those that have been idle too long, and the oldest of more than `most`.
  void Evict(size_t most);

  void Tick() {
    Evict(most_idle_);
    timer_.expires_after(std::chrono::seconds(1));
    timer_.async_wait([this](error_code) { Tick(); });
  }

  const size_t most_idle_;
  Idle idle_;  // oldest first
  asio::io_context context_{1};
  asio::steady_timer timer_{context_};
  std::jthread thread_;
};

// One connection. Its private functions run on its loop.
class Session final : public Exchange, public std::enable_shared_from_this<Session> {
 public:
  Session(Loop& loop, const Begun& handler)
      : loop_(loop), handler_(handler), socket_(loop.executor()) {}
  ~Session() override { Wake(); }

  void Start(int descriptor, asio::ssl::context* tls) {
    error_code error;
    // The family matters only to a socket that connects.
    std::ignore = socket_.assign(tcp::v6(), descriptor, error);
    if (error) return void(close(descriptor));
    const tcp::endpoint peer = socket_.remote_endpoint(error);
    if (error) return;
    peer_ = EndpointOf(*peer.data(), peer.size());
    if (tls == nullptr) return Begin();
    Rest();
    tls_.emplace(socket_, *tls)
        .async_handshake(asio::ssl::stream_base::server,
                         [self = shared_from_this()](error_code failed) {
                           if (!failed) self->Begin();
                         });
  }

  void Close() {
    Wake();
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  std::string_view verb() const override { return parser_->get().method_string(); }
  std::string_view target() const override { return parser_->get().target(); }
  const Endpoint& peer() const override { return peer_; }
  std::optional<uint64_t> body_bytes() const override { return body_bytes_; }

  Header FindHeader(const char* name) const override {
    const auto found = parser_->get().find(name);
    return found != parser_->get().end() ? Header(found->value()) : std::nullopt;
  }

  void Read(int64_t limit, std::function<void(Arrival, std::string)> done,
            std::function<void()> gone) override {
    OnLoop([=, this] {
      arrived_ = done;
      gone_ = gone;
      parser_->body_limit(limit);
      if (parser_->is_done() ||
          !beast::iequals(FindHeader("expect").value_or(""), "100-continue")) {
        return ReadBody();
      }
      constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      Write({asio::buffer(kContinue)}, [this](bool) { ReadBody(); });
    });
  }

  void StopReading() override {
    OnLoop([this] {
      if (!arrived_) return;
      stopped_ = true;
      CancelWaits();
    });
  }

  void Respond(Response response, std::function<void()> done) override {
    OnLoop([this, response = std::move(response), done = std::move(done)]() mutable {
      Send(std::move(response), std::move(done));
    });
  }

  void HangUp() override {
    OnLoop([this] { Close(); });
  }

 private:
  // Never at once, so that a caller may hold a lock that its callbacks take.
  template <typename Step>
  void OnLoop(Step step) {
    asio::post(loop_.executor(),
               [self = shared_from_this(), step = std::move(step)]() mutable { step(); });
  }

  void Rest() {
    Wake();
    idle_ = loop_.Rest(*this);
  }

  void Wake() {
    if (idle_) loop_.Wake(*std::exchange(idle_, std::nullopt));
  }

  void CancelWaits() {
    error_code ignored;
    std::ignore = socket_.cancel(ignored);
    timer_.cancel();
  }

  void Receive(size_t bytes, std::function<void(bool ok)> next) {
    auto received = [self = shared_from_this(), next = std::move(next)](error_code error,
                                                                        size_t count) {
      self->buffer_.commit(count);
      next(!error);
    };
    if (tls_) return tls_->async_read_some(buffer_.prepare(bytes), std::move(received));
    socket_.async_read_some(buffer_.prepare(bytes), std::move(received));
  }

  void Write(const std::vector<asio::const_buffer>& parts, std::function<void(bool ok)> next) {
    auto written = [self = shared_from_this(), next = std::move(next)](error_code error, size_t) {
      next(!error);
    };
    // By default, asio writes 64 KiB at a time.
    const auto all = [](error_code error, size_t) -> size_t { return error ? 0 : 1 << 30; };
    if (tls_) return asio::async_write(*tls_, parts, all, std::move(written));
    asio::async_write(socket_, parts, all, std::move(written));
  }

  // Feeds the parser what has come. Wanting more is no error.
  error_code Parse() {
    error_code error;
    if (buffer_.size() > 0) buffer_.consume(parser_->put(buffer_.data(), error));
    return error == Malformed::need_more ? error_code() : error;
  }

  void Begin() {
    Rest();
    parser_.emplace();
    parser_->header_limit(kMostHeaderBytes);
    parser_->body_limit(std::numeric_limits<uint64_t>::max());
    ReadHeaders();
  }

  void ReadHeaders() {
    if (const error_code error = Parse()) {
      return Send(
          error == Malformed::header_limit
              ? Failure(431, fmt::format("the headers take over {} bytes", kMostHeaderBytes))
              : Failure(400, "the request is not valid HTTP/1.1: " + error.message()),
          nullptr);
    }
    if (!parser_->is_header_done()) {
      return Receive(kHeaderRead, [this](bool ok) {
        if (ok) ReadHeaders();
      });
    }
    // The parser takes such a request to have no body, and would read its body as the next.
    if (FindHeader("transfer-encoding") && !parser_->chunked()) {
      Response refusal = Failure(400, "the header Transfer-Encoding can only be chunked");
      refusal.last = true;
      return Send(std::move(refusal), nullptr);
    }
    body_bytes_ = parser_->content_length().value_or(0);
    if (parser_->chunked()) body_bytes_.reset();
    parser_->eager(true);
    Wake();
    handler_(shared_from_this());
  }

  void ReadBody() {
    if (const error_code error = parser_->is_done() ? error_code() : Parse()) {
      return Arrive(error == Malformed::body_limit ? Arrival::kTooLarge : Arrival::kMalformed);
    }
    if (parser_->is_done()) return Arrive(Arrival::kWhole);
    // What the parser leaves is a chunk's header or the trailers, which it does not limit.
    if (buffer_.size() > kMostHeaderBytes) return Arrive(Arrival::kMalformed);
    if (stopped_) return Arrive(Arrival::kCutShort);
    const uint64_t left = parser_->content_length_remaining().value_or(kBodyRead);
    Receive(std::min<uint64_t>(left, kBodyRead),
            [this](bool ok) { ok ? ReadBody() : Arrive(Arrival::kCutShort); });
  }

  void Arrive(Arrival arrival) {
    stopped_ = false;
    if (buffer_.capacity() > kMostHeaderBytes) buffer_.shrink_to_fit();
    if (arrival == Arrival::kWhole) {
      socket_.async_wait(tcp::socket::wait_read,
                         std::bind_front(&Session::Watch, shared_from_this()));
    }
    std::exchange(arrived_, nullptr)(arrival, std::move(parser_->get().body()));
  }

  // Bytes that come before a hang-up, such as TLS's farewell, keep the socket readable. So from
  // then on it is looked at by the clock.
  void Watch(error_code cancelled) {
    if (cancelled || !gone_) return;
    pollfd hung_up{.fd = socket_.native_handle(), .events = POLLRDHUP};
    if (poll(&hung_up, 1, 0) > 0) return gone_();
    timer_.expires_after(std::chrono::milliseconds(100));
    timer_.async_wait(std::bind_front(&Session::Watch, shared_from_this()));
  }

  void Send(Response response, std::function<void()> done) {
    gone_ = nullptr;
    CancelWaits();
    if (!done) Rest();
    const bool again = !response.last && parser_->is_done() && parser_->keep_alive();
    const auto status = static_cast<beast::http::status>(response.status);
    head_ = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n",
        response.status, std::string_view{obsolete_reason(status)}, response.content_type,
        response.body.size(), again ? "keep-alive" : "close");
    for (const auto& [name, value] : response.headers)
      head_ += fmt::format("{}: {}\r\n", name, value);
    head_ += "\r\n";
    if (parser_->get().method() != beast::http::verb::head) body_ = std::move(response.body);
    std::vector<asio::const_buffer> parts = {asio::buffer(head_)};
    for (const auto& [text, shared, size] : body_.parts()) {
      parts.insert(parts.end(), {asio::buffer(text), asio::const_buffer(shared.get(), size)});
    }
    Write(parts, [this, again, done = std::move(done)](bool ok) {
      body_ = {};
      if (done) done();
      if (ok && again) return Begin();
      error_code ignored;
      std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
      parser_.reset();
      Rest();
      Discard();
    });
  }

  // To close with bytes unread would reset the connection, and the peer could lose the response.
  void Discard() {
    buffer_.clear();
    Receive(kMostHeaderBytes, [this](bool ok) {
      if (ok) Discard();
    });
  }

  using Socket = asio::basic_stream_socket<tcp, Executor>;

  Loop& loop_;
  const Begun& handler_;
  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  asio::steady_timer timer_{loop_.executor()};
  Endpoint peer_;
  std::optional<Loop::Idle::iterator> idle_;
  beast::flat_buffer buffer_;

  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  std::optional<uint64_t> body_bytes_;
  std::function<void(Arrival, std::string)> arrived_;  // set while the body is read
  std::function<void()> gone_;
  bool stopped_ = false;
  std::string head_;
  wire::Reply body_;
};

void Loop::Evict(size_t most) {
  const Time oldest = Clock::now() - kLongestIdle;
  while (idle_.size() > most || (!idle_.empty() && idle_.front().first < oldest)) {
    idle_.front().second->Close();
  }
}

std::optional<asio::ssl::context> TlsOf(const Config& config) {
  namespace ssl = asio::ssl;
  if (config.tls_cert.empty()) return std::nullopt;
  ssl::context tls(ssl::context::tls_server);
  tls.set_options(ssl::context::no_tlsv1 | ssl::context::no_tlsv1_1);
  tls.use_certificate_chain(asio::buffer(config.tls_cert));
  tls.use_private_key(asio::buffer(config.tls_key), ssl::context::pem);
  if (!config.tls_client_ca.empty()) {
    tls.add_certificate_authority(asio::buffer(config.tls_client_ca));
    tls.set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
    // Without a name, OpenSSL fails each handshake that tries to resume a session.
    constexpr std::array<unsigned char, 4> kName = {'h', 't', 't', 'p'};
    SSL_CTX_set_session_id_context(tls.native_handle(), kName.data(), kName.size());
  }
  return tls;
}

}  // namespace

Response Failure(int status, std::string_view message) {
  return {status, wire::Reply(fmt::format(R"({{"error":{}}})", JsonText(Printable(message))))};
}

struct Server::State {
  Begun handler;
  std::optional<asio::ssl::context> tls;
  std::deque<Loop> loops = {};
  size_t accepted = 0;
  std::optional<Listener> listener = {};
};

Server::Server(const Port& port, const Config& tls, int threads, const Log& log, Handler handler)
    : state_(new State{std::bind_front(std::move(handler), std::ref(connections_)), TlsOf(tls)}) {
  for (int i = 0; i < threads; ++i)
    state_->loops.emplace_back(std::max<size_t>(kMostIdle / threads, 1));
  state_->listener.emplace(port, connections_, log, [&state = *state_](int descriptor) {
    Loop& loop = state.loops[state.accepted++ % state.loops.size()];
    asio::post(loop.executor(), [&state, &loop, descriptor] {
      std::make_shared<Session>(loop, state.handler)
          ->Start(descriptor, state.tls ? &*state.tls : nullptr);
    });
  });
}

Server::~Server() = default;

}  // namespace convserve::http
