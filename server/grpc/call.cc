#include "server/grpc/call.h"

#include <grpc/grpc.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "server/grpc/context.h"
#include "server/grpc/transport.h"
#include "server/pipeline/call.h"
#include "server/wire/methods.h"

namespace convserve {
namespace {

using Stage = Transfer::Stage;

// Moves one call's bytes. A unary handler would get its request only once gRPC held all of it,
// which is too late to refuse it. So calls are served as streams; callers cannot tell.
class GrpcCall final : public grpc::ServerGenericBidiReactor, Call, public Transfer::Owner {
 public:
  GrpcCall(FrontEnd& front_end, size_t method, grpc::GenericCallbackServerContext& context,
           const std::shared_ptr<Connection>& connection)
      : Call(front_end.core, method, CallerOf(context, *connection), DeadlineOf(context)),
        front_end_(front_end),
        context_(context),
        opened_(connection->opened()),
        transfer_(connection, self_) {
    ++core().open_calls;
  }

  void Start() {
    if (method() == wire::Methods().size()) {
      return Fail({ErrorCode::kUnimplemented,
                   fmt::format("this server has no method {}", Quoted(context_.method()))});
    }
    if (IsCompressed(context_)) return Fail(Compressed());
    Admit();
  }

 private:
  Header FindHeader(const char* name) const override { return HeaderOf(context_, name); }
  std::string Peer() const override { return context_.peer(); }

  void Await(int64_t limit) override {
    const std::lock_guard lock(mutex_);
    stage_ = Stage::kWaiting;
    transfer_.Await(limit);
  }

  void Read(int64_t expected) override {
    const std::shared_ptr<GrpcCall> self = self_;
    const std::lock_guard lock(mutex_);
    if (stage_ != Stage::kWaiting) return Fail(ErrorOf(Stage::kWaiting, Transfer::Fault::kCrowded));
    stage_ = Stage::kReading;
    transfer_.Read(std::max<int64_t>(expected, 1), Clock::now());
    StartRead(&request_);
  }

  void OnReadDone(bool ok) override {
    if (!Leave(Stage::kReading)) return;
    if (!ok) return Fail({ErrorCode::kCancelled, "the request never arrived whole"});
    const auto size = static_cast<int64_t>(request_.Length());
    transfer_.Arrived(size);
    Received(size);
  }

  wire::Decoded Parse(wire::Resources& resources) override {
    return ParseMessage(wire::Methods()[method()], request_, resources);
  }

  void Send(wire::Reply reply) override {
    const Time now = Clock::now();
    reply_ = ToBuffer(reply);
    {
      const std::lock_guard lock(mutex_);
      stage_ = Stage::kSending;
      transfer_.Send(reply.size(), now);
    }
    if (reply.size() <= kSmallReply) return StartWriteAndFinish(&reply_, {}, grpc::Status::OK);
    reply_bytes_ = reply.size();
    StartWrite(&reply_);
  }

  // gRPC closes a retired connection as soon as its last call finishes. Whatever the caller sends
  // after that, such as more window, makes the kernel reset it and drop the rest of the reply.
  void OnWriteDone(bool ok) override {
    const Time now = Clock::now();
    front_end_.connections.Wrote(reply_bytes_, now);
    const std::lock_guard lock(mutex_);
    const bool retiring = now - opened_ > kConnectionAge * 3 / 4;
    if (ok && retiring && !cancelled() && stage_ == Stage::kSending && transfer_.Flush()) {
      stage_ = Stage::kFlushing;
    } else {
      Finish(grpc::Status::OK);
    }
  }

  void Flushed() override {
    if (Leave(Stage::kFlushing)) Finish(grpc::Status::OK);
  }

  void Reject(const Error& error, const std::string& request_id) override {
    transfer_.End();
    context_.AddTrailingMetadata("convserve-request-id", request_id);
    Finish(ToStatus(error, context_));
  }

  bool Wanted() const override { return Call::Wanted(); }

  void Stop(Stage stage, Transfer::Fault fault) override {
    const Error error = ErrorOf(stage, fault);
    std::unique_lock lock(mutex_);
    if (stage_ != stage) return;
    stage_ = Stage::kNone;
    if (stage == Stage::kWaiting) {
      lock.unlock();
      return LeaveLine(error);
    }
    if (stage == Stage::kReading) {
      if (fault == Transfer::Fault::kStalled) ++core().stalled_senders;
      return Fail(error);
    }
    ++core().stalled_readers;
    Report(Log::Level::kWarning, &error);
    grpc_call_cancel_with_status(context_.c_call(), GRPC_STATUS_RESOURCE_EXHAUSTED, error.what(),
                                 nullptr);
    if (stage == Stage::kFlushing) Finish(grpc::Status::CANCELLED);
  }

  void OnCancel() override {
    Cancel();
    Flushed();
  }

  void OnDone() override {
    {
      const std::lock_guard lock(mutex_);
      stage_ = Stage::kNone;  // `context_` is gone.
    }
    transfer_.End();
    std::atomic<int64_t>& open_calls = core().open_calls;
    self_.reset();
    --open_calls;
  }

  // False if the call is not at that stage, because something else has ended it.
  bool Leave(Stage stage) {
    const std::lock_guard lock(mutex_);
    if (stage_ != stage) return false;
    stage_ = Stage::kNone;
    return true;
  }

  FrontEnd& front_end_;
  grpc::GenericCallbackServerContext& context_;
  const Time opened_;
  std::shared_ptr<GrpcCall> self_{this};  // Shared with a Stop that is under way.
  std::mutex mutex_;                      // Settles races between a stage's end and Stop.
  Stage stage_ = Stage::kNone;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer reply_;
  int64_t reply_bytes_ = 0;
  Transfer transfer_;
};

}  // namespace

grpc::ServerGenericBidiReactor* StartCall(FrontEnd& front_end,
                                          grpc::GenericCallbackServerContext& context) {
  const auto methods = wire::Methods();
  const auto found = std::ranges::find(methods, context.method(), &wire::Method::path);
  // gRPC holds back what the call starts until it has the reactor, so the call outlives Start.
  auto* call = new GrpcCall(front_end, found - methods.begin(), context,
                            ConnectionOf(context, front_end.connections));
  call->Start();
  return call;
}

}  // namespace convserve
