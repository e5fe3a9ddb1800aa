#include "server/grpc/stream.h"

#include <grpc/grpc.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "inference/inference.pb.h"
#include "server/grpc/context.h"
#include "server/pipeline/call.h"

namespace convserve {
namespace {

using Response = inference::ModelStreamInferResponse;

// Two full batches at the default --max-batch. Past this, the stream is not read.
constexpr size_t kMostCalls = 128;

// Triton marks the last reply to each request, and here each has only one.
Response Final() {
  Response response;
  auto& parameters = *response.mutable_infer_response()->mutable_parameters();
  parameters["triton_final_response"].set_bool_param(true);
  return response;
}

// A request is read before it is admitted, since an idle stream must hold no memory. It counts as
// unread until then, and the next is not read.
//
// A call is decoded only once those before it have all their memory. Otherwise replies that wait
// for their turn could hold the memory that an earlier call needs.
class InferStream final : public grpc::ServerGenericBidiReactor, public Transfer::Owner {
 public:
  InferStream(FrontEnd& front_end, grpc::GenericCallbackServerContext& context,
              const std::shared_ptr<Connection>& connection)
      : front_end_(front_end),
        core_(front_end.core),
        context_(context),
        caller_(CallerOf(context, *connection)),
        deadline_(DeadlineOf(context)),
        in_(connection, self_),
        out_(connection, self_) {}

  void Start() {
    Lock lock(mutex_);
    try {
      if (IsCompressed(context_)) throw Compressed();
      CheckToken(core_.config, HeaderOf(context_, "authorization"));
      in_.Await(core_.config.budget.max_request());
    } catch (const Error& error) {
      core_.metrics.CountCall(method_, error.code(), {}, 0, 0);
      Close(error);
    }
    Advance(lock);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Stage { kAdmitting, kAdmitted, kDecoding, kPlaced, kAnswered };

  class Request final : public Call {
   public:
    Request(InferStream& stream, grpc::ByteBuffer& bytes)
        : Call(stream.core_, stream.method_, stream.caller_, stream.deadline_),
          stream_(stream.self_),
          size_(static_cast<int64_t>(bytes.Length())) {
      bytes_.Swap(&bytes);
    }

    void Begin() { Admit(size_); }
    void Continue() { Received(size_); }
    using Call::Cancel;
    using Call::LeaveLine;

    // The stream's lock guards these.
    Stage stage = Stage::kAdmitting;
    wire::Reply reply;

   private:
    Header FindHeader(const char* name) const override { return HeaderOf(stream_->context_, name); }
    std::string Peer() const override { return stream_->context_.peer(); }
    void Await(int64_t /*limit*/) override {}
    void Read(int64_t /*expected*/) override { Reach(Stage::kAdmitted); }
    void Placed() override { Reach(Stage::kPlaced); }

    wire::Decoded Parse(wire::Resources& resources) override {
      return ParseMessage(wire::Methods()[method()], bytes_, resources);
    }

    void Send(wire::Reply response) override {
      static const wire::Reply kFinal(Final().infer_response());
      reply.Add(Response::kInferResponseFieldNumber, response.Append(kFinal));
      Reach(Stage::kAnswered);
    }

    void Reject(const Error& error, const std::string& /*request_id*/) override {
      Response response = Final();
      response.set_error_message(Printable(error.what()));
      response.mutable_infer_response()->set_id(caller_id());
      reply = wire::Reply(response);
      bytes_.Clear();
      if (error.code() == ErrorCode::kUnavailable) {
        const Lock lock(stream_->mutex_);
        stream_->Close(error);
      }
      Reach(Stage::kAnswered);
    }

    void Reach(Stage next) {
      const std::shared_ptr<InferStream> stream = stream_;
      Lock lock(stream->mutex_);
      if (std::exchange(stage, next) == Stage::kAdmitting) stream->in_.Took(size_);
      stream->Advance(lock);
    }

    const std::shared_ptr<InferStream> stream_;
    const int64_t size_;
    grpc::ByteBuffer bytes_;
  };

  // Starts whatever can now be started, and releases the lock. A call is stepped and freed without
  // it, since either may grant memory to another call of this stream.
  void Advance(Lock& lock) {
    const auto is = [](Stage stage) {
      return [=](const auto& request) { return request->stage == stage; };
    };
    std::vector<std::shared_ptr<Request>> dropped;
    while (!writing_ && !requests_.empty() && is(Stage::kAnswered)(requests_.front())) {
      const std::shared_ptr<Request> first = std::move(requests_.front());
      requests_.pop_front();
      if (broken_) {
        dropped.push_back(first);
      } else {
        Write(first, !requests_.empty() && is(Stage::kAnswered)(requests_.front()));
      }
    }
    if (!reading_ && !end_ && requests_.size() < kMostCalls &&
        (requests_.empty() || !is(Stage::kAdmitting)(requests_.back()))) {
      reading_ = true;
      StartRead(&message_);
    }
    std::shared_ptr<Request> next;
    const auto unplaced = std::ranges::find_if(
        requests_, [](const auto& request) { return request->stage < Stage::kPlaced; });
    if (unplaced != requests_.end() && is(Stage::kAdmitted)(*unplaced)) {
      next = *unplaced;
      next->stage = Stage::kDecoding;
    }
    own_waiters_ = std::ranges::count_if(requests_, [&](const auto& request) {
      return is(Stage::kAdmitting)(request) || is(Stage::kDecoding)(request);
    });
    if (end_ && requests_.empty() && !writing_ && !std::exchange(finished_, true)) Finish(*end_);
    lock.unlock();
    if (next) next->Continue();
  }

  // With `more`, the reply may wait to share a packet with the next.
  void Write(const std::shared_ptr<Request>& request, bool more) {
    writing_ = request;
    reply_ = ToBuffer(request->reply);
    out_.Send(request->reply.size(), Clock::now());
    grpc::WriteOptions options;
    if (more && request->reply.size() <= kSmallReply) options.set_buffer_hint();
    StartWrite(&reply_, options);
  }

  // Reads no more, and ends the stream once the calls that were read have been answered.
  void Close(const std::optional<Error>& error) {
    if (!end_) end_ = error ? ToStatus(*error, context_) : grpc::Status::OK;
  }

  void OnReadDone(bool ok) override {
    const std::shared_ptr<InferStream> self = self_;
    Lock lock(mutex_);
    reading_ = false;
    if (!ok) Close(std::nullopt);
    if (end_) return Advance(lock);
    ++core_.open_calls;
    const auto request = requests_.emplace_back(std::shared_ptr<Request>(
        new Request(*this, message_), [&open_calls = core_.open_calls](Request* done) {
          delete done;
          --open_calls;
        }));
    ++own_waiters_;
    lock.unlock();
    request->Begin();
  }

  void OnWriteDone(bool ok) override {
    const std::shared_ptr<InferStream> self = self_;
    std::shared_ptr<Request> written;
    Lock lock(mutex_);
    written.swap(writing_);
    reply_.Clear();
    out_.End();
    front_end_.connections.Wrote(written->reply.size(), Clock::now());
    broken_ = broken_ || !ok;
    if (broken_) Close(std::nullopt);
    Advance(lock);
  }

  void OnCancel() override {
    const std::shared_ptr<InferStream> self = self_;
    std::deque<std::shared_ptr<Request>> open;
    Lock lock(mutex_);
    broken_ = true;
    Close(std::nullopt);
    open = requests_;
    Advance(lock);
    for (const auto& request : open) request->Cancel();
  }

  void OnDone() override {
    in_.End();
    self_.reset();
  }

  bool Wanted() const override {
    return core_.receive.stats().waiting + core_.tensors.stats().waiting > own_waiters_;
  }

  void Stop(Transfer::Stage stage, Transfer::Fault fault) override {
    const Error error = ErrorOf(stage, fault);
    std::shared_ptr<Request> last;
    Lock lock(mutex_);
    if (finished_) return;
    if (stage == Transfer::Stage::kSending) {
      ++core_.stalled_readers;
      grpc_call_cancel_with_status(context_.c_call(), GRPC_STATUS_RESOURCE_EXHAUSTED, error.what(),
                                   nullptr);
      return;
    }
    Close(error);
    if (!requests_.empty()) last = requests_.back();
    Advance(lock);
    if (last) last->LeaveLine(error);
  }

  FrontEnd& front_end_;
  Core& core_;
  grpc::GenericCallbackServerContext& context_;
  const size_t method_ = wire::IndexOf("model_infer");
  const Caller caller_;
  const Time deadline_;
  std::shared_ptr<InferStream> self_{this};
  Transfer in_;
  Transfer out_;
  std::atomic<int64_t> own_waiters_ = 0;  // at most, for memory

  std::mutex mutex_;                               // Guards what follows.
  std::deque<std::shared_ptr<Request>> requests_;  // oldest first
  std::shared_ptr<Request> writing_;
  grpc::ByteBuffer message_;
  grpc::ByteBuffer reply_;
  bool reading_ = false;
  bool broken_ = false;  // No reply can be written.
  std::optional<grpc::Status> end_;
  bool finished_ = false;
};

}  // namespace

grpc::ServerGenericBidiReactor* StartStream(FrontEnd& front_end,
                                            grpc::GenericCallbackServerContext& context) {
  auto* stream = new InferStream(front_end, context, ConnectionOf(context, front_end.connections));
  stream->Start();
  return stream;
}

}  // namespace convserve
