#include "server/http/call.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "server/http/request.h"
#include "server/pipeline/call.h"
#include "server/wire/methods.h"

namespace convserve::http {
namespace {

using Stage = Transfer::Stage;
using Arrival = Exchange::Arrival;

// HTTP has no deadlines. After this long, a transfer that has stalled is ended though nobody waits.
constexpr Duration kLongestStall = std::chrono::seconds(60);

int StatusOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kCancelled:
    case ErrorCode::kInvalidArgument: return 400;
    case ErrorCode::kUnauthenticated: return 401;
    case ErrorCode::kNotFound: return 404;
    case ErrorCode::kResourceExhausted: return 429;
    case ErrorCode::kUnimplemented: return 501;
    case ErrorCode::kUnavailable:
    case ErrorCode::kDeviceLost: return 503;
    case ErrorCode::kDeadlineExceeded: return 504;
    case ErrorCode::kInternal: break;
  }
  return 500;
}

std::string_view VerbOf(const Exchange& exchange) {
  return exchange.verb() == "HEAD" ? "GET" : exchange.verb();
}

class HttpCall final : Call, public Transfer::Owner {
 public:
  HttpCall(Core& core, Connections& connections, std::shared_ptr<Exchange> exchange, Match match,
           const std::shared_ptr<Connection>& connection)
      : Call(core, wire::IndexOf(match.route != nullptr ? match.route->op : ""),
             {.address = connection->address(), .connection = connection->id()}, Time::max()),
        connections_(connections),
        exchange_(std::move(exchange)),
        match_(std::move(match)),
        transfer_(connection, self_) {
    ++core.open_calls;
  }

  void Start() {
    if (match_.route == nullptr) {
      return Fail({ErrorCode::kNotFound,
                   fmt::format("this server has no path {}", Quoted(exchange_->target()))});
    }
    if (const std::string_view verb = match_.route->verb; verb != VerbOf(*exchange_)) {
      response_.headers.emplace_back("Allow", verb);
      return FailWith(405,
                      fmt::format("this path takes {}, not {}", verb, Quoted(exchange_->verb())));
    }
    if (const Header coding = FindHeader("content-encoding"); !CanInflate(coding)) {
      return FailWith(415,
                      fmt::format("the header Content-Encoding is {}; expected gzip or deflate",
                                  Quoted(*coding)));
    }
    std::optional<int64_t> bytes;
    if (const auto given = exchange_->body_bytes()) {
      bytes = std::min<uint64_t>(*given, std::numeric_limits<int64_t>::max());
      if (bytes > core().config.budget.max_request()) response_.status = 413;
    }
    Admit(bytes);
  }

 private:
  void FailWith(int status, const std::string& message) {
    response_.status = status;
    Fail({ErrorCode::kInvalidArgument, message});
  }

  Header FindHeader(const char* name) const override { return exchange_->FindHeader(name); }

  std::string Peer() const override {
    return fmt::format("http:{}:{}", exchange_->peer().host, exchange_->peer().port);
  }

  // While a call waits, its body stays with the sender and the kernels.
  void Await(int64_t limit) override { limit_ = limit; }

  void Read(int64_t expected) override {
    Enter(Stage::kReading);
    transfer_.Await(limit_);
    transfer_.Read(std::max<int64_t>(expected, 1), Clock::now());
    exchange_->Read(
        limit_, [this](Arrival arrival, std::string body) { Arrived(arrival, std::move(body)); },
        [this] { Cancel(); });
  }

  void Arrived(Arrival arrival, std::string body) {
    const std::optional<Error> stopped = Enter(Stage::kNone);
    transfer_.Arrived(std::ssize(body));
    if (arrival == Arrival::kWhole) {
      body_ = std::move(body);
      return Received(std::ssize(body_));
    }
    if (arrival == Arrival::kTooLarge) {
      return FailWith(
          413, fmt::format("the body is over {}, which is the limit", BytesToString(limit_)));
    }
    if (arrival == Arrival::kMalformed) return FailWith(400, "the body's chunks are malformed");
    Fail(stopped.value_or(Error(ErrorCode::kCancelled, "the request never arrived whole")));
  }

  wire::Decoded Parse(wire::Resources& resources) override {
    wire::Decoded work = http::Decode({match_, FindHeader("content-encoding"),
                                       FindHeader("inference-header-content-length"), body_},
                                      resources, response_);
    if (work) std::string().swap(body_);
    return work;
  }

  void Send(wire::Reply reply) override {
    response_.body = std::move(reply);
    Respond(std::move(response_));
  }

  void Reject(const Error& error, const std::string& request_id) override {
    const bool special = error.code() == ErrorCode::kInvalidArgument && response_.status != 200;
    Response failure = Failure(special ? response_.status : StatusOf(error.code()), error.what());
    if (special) failure.headers = std::move(response_.headers);
    failure.headers.emplace_back("convserve-request-id", request_id);
    if (failure.status == 401) failure.headers.emplace_back("WWW-Authenticate", "Bearer");
    if (failure.status == 429) failure.headers.emplace_back("Retry-After", "1");
    Respond(std::move(failure));
  }

  void Respond(Response response) {
    const int64_t bytes = response.body.size();
    response.last = core().phase == Phase::kDraining;
    Enter(Stage::kSending);
    transfer_.Send(bytes, Clock::now());
    const std::shared_ptr<Exchange> exchange = exchange_;
    exchange->Respond(std::move(response), [this, bytes] {
      Enter(Stage::kNone);
      transfer_.End();
      connections_.Wrote(bytes, Clock::now());
      std::atomic<int64_t>& open_calls = core().open_calls;
      self_.reset();
      --open_calls;
    });
  }

  // Returns why the stage before was stopped, if it was.
  std::optional<Error> Enter(Stage stage) {
    const std::lock_guard lock(mutex_);
    stage_ = stage;
    entered_ = Clock::now();
    return std::exchange(stopped_, std::nullopt);
  }

  bool Wanted() const override {
    return Call::Wanted() || Clock::now() - entered_.load() > kLongestStall;
  }

  void Stop(Stage stage, Transfer::Fault fault) override {
    const std::lock_guard lock(mutex_);
    if (stage_ != stage) return;
    stopped_ = ErrorOf(stage, fault);
    if (stage == Stage::kReading) {
      if (fault == Transfer::Fault::kStalled) ++core().stalled_senders;
      return exchange_->StopReading();
    }
    ++core().stalled_readers;
    Report(Log::Level::kWarning, &*stopped_);
    exchange_->HangUp();
  }

  Connections& connections_;
  const std::shared_ptr<Exchange> exchange_;
  const Match match_;
  std::shared_ptr<HttpCall> self_{this};  // Shared with a Stop that is under way.
  int64_t limit_ = 0;
  std::string body_;
  Response response_;

  std::mutex mutex_;  // Settles races between a stage's end and Stop.
  Stage stage_ = Stage::kNone;
  std::optional<Error> stopped_;
  std::atomic<Time> entered_;
  Transfer transfer_;
};

}  // namespace

void StartCall(Core& core, Connections& connections, const std::shared_ptr<Exchange>& exchange) {
  Match match = FindRoute(VerbOf(*exchange), exchange->target());
  if (const Route* route = match.route; route != nullptr && route->verb == VerbOf(*exchange) &&
                                        (route->op == "live" || route->op == "ready")) {
    const bool yes = route->op == "live" || core.ready();
    return exchange->Respond(
        {yes ? 200 : 503, wire::Reply(fmt::format("{{\"{}\":{}}}\n", route->op, yes))}, nullptr);
  }
  (new HttpCall(core, connections, exchange, std::move(match), connections.Find(exchange->peer())))
      ->Start();
}

}  // namespace convserve::http
