#include "server/grpc/status_calls.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/grpc/context.h"

namespace convserve {
namespace {

using Kind = StatusMethod::Kind;

constexpr int64_t kLargestRequest = 4 << 10;
constexpr size_t kMostStreams = 1024;

}  // namespace

// Its functions need the mutex, except for those that gRPC and the connection call.
class StatusCalls::Reactor final : public grpc::ServerGenericBidiReactor, public Transfer::Owner {
 public:
  Reactor(StatusCalls& calls, const StatusMethod& method,
          grpc::GenericCallbackServerContext& context)
      : calls_(calls),
        core_(calls.front_end_.core),
        method_(method),
        context_(context),
        transfer_(ConnectionOf(context, calls.front_end_.connections), self_) {}

  void Start() {
    Try([&] {
      if (method_.needs_token) CheckToken(core_.config, HeaderOf(context_, "authorization"));
      if (method_.kind != Kind::kOnce) {
        if (calls_.full_) {
          throw Error(ErrorCode::kResourceExhausted,
                      fmt::format("{} streams of health and reflection are open", kMostStreams));
        }
        calls_.streams_.insert(this);
        calls_.full_ = calls_.streams_.size() == kMostStreams;
      }
      Listen();
      StartRead(&buffer_);
    });
  }

  // Sends a watcher its answer if that is news, or ends the stream if that is due.
  void Advance() {
    if (writing_ || finished_) return;
    if (method_.kind == Kind::kWatch && request_) Try([&] { Answer(); });
    if (!writing_ && calls_.ended_) End({grpc::UNAVAILABLE, "the server is shutting down"});
  }

 private:
  // gRPC reads a request of any size, so the connection must count its bytes as they come.
  void Listen() {
    transfer_.Await(INT32_MAX);
    transfer_.Read(0, Clock::now());
  }

  void OnReadDone(bool ok) override {
    const std::lock_guard lock(calls_.mutex_);
    if (finished_) return;
    Try([&] { ok ? Received() : Closed(); });
  }

  void Received() {
    const auto size = static_cast<int64_t>(buffer_.Length());
    transfer_.Arrived(size);
    if (size > kLargestRequest) {
      Refuse("the request is {}; this method's limit is {}", BytesToString(size),
             BytesToString(kLargestRequest));
    }
    if (request_ && method_.kind != Kind::kEach) Refuse("this method takes one request");
    grpc::Slice whole;
    (void)buffer_.DumpToSingleSlice(&whole);
    request_.emplace(whole.begin(), whole.end());
    Answer();
    if (finished_) return;
    Listen();
    if (method_.kind == Kind::kWatch) StartRead(&buffer_);
  }

  void Closed() {
    transfer_.End();
    if (method_.kind == Kind::kEach) return End(grpc::Status::OK);
    if (!request_) Refuse("the call has no request");
  }

  void Answer() {
    std::string answer = method_.answer(core_, request_.value_or(""));
    if (method_.kind == Kind::kWatch && std::exchange(told_, answer) == answer) return;
    const grpc::Slice slice(answer);
    reply_ = grpc::ByteBuffer(&slice, 1);
    if (method_.kind == Kind::kOnce) {
      finished_ = true;
      return StartWriteAndFinish(&reply_, {}, grpc::Status::OK);
    }
    writing_ = true;
    StartWrite(&reply_);
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(calls_.mutex_);
    writing_ = false;
    if (!ok) return End(grpc::Status::CANCELLED);
    Advance();
    if (method_.kind == Kind::kEach && !finished_) StartRead(&buffer_);
  }

  // A stream may sit idle until its place is needed.
  bool Wanted() const override { return method_.kind == Kind::kOnce || calls_.full_; }

  void Stop(Transfer::Stage stage, Transfer::Fault fault) override {
    const std::lock_guard lock(calls_.mutex_);
    Fail(ErrorOf(stage, fault));
  }

  template <typename Step>
  void Try(const Step& step) {
    try {
      step();
    } catch (...) {
      Fail(CurrentError());
    }
  }

  void Fail(const Error& error) {
    if (finished_) return;
    if (writing_) context_.TryCancel();  // The status would wait behind a write that is not read.
    End(ToStatus(error, context_));
  }

  void End(const grpc::Status& status) {
    transfer_.End();
    if (!std::exchange(finished_, true)) Finish(status);
  }

  void OnCancel() override {
    const std::lock_guard lock(calls_.mutex_);
    End(grpc::Status::CANCELLED);
  }

  void OnDone() override {
    const std::shared_ptr<Reactor> last = std::move(self_);
    const std::lock_guard lock(calls_.mutex_);
    if (calls_.streams_.erase(this) > 0) calls_.full_ = false;
  }

  StatusCalls& calls_;
  const Core& core_;
  const StatusMethod& method_;
  grpc::GenericCallbackServerContext& context_;
  std::shared_ptr<Reactor> self_{this};  // Shared with a Stop that is under way.
  grpc::ByteBuffer buffer_;
  grpc::ByteBuffer reply_;
  std::optional<std::string> request_;
  std::optional<std::string> told_;
  bool writing_ = false;
  bool finished_ = false;
  Transfer transfer_;
};

grpc::ServerGenericBidiReactor* StatusCalls::Start(const StatusMethod& method,
                                                   grpc::GenericCallbackServerContext& context) {
  auto* reactor = new Reactor(*this, method, context);
  const std::lock_guard lock(mutex_);
  reactor->Start();
  return reactor;
}

void StatusCalls::Announce() {
  const std::lock_guard lock(mutex_);
  for (Reactor* stream : streams_) stream->Advance();
}

void StatusCalls::EndStreams() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  for (Reactor* stream : streams_) stream->Advance();
}

}  // namespace convserve
