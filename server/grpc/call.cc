#include "server/grpc/call.h"

#include <absl/strings/numbers.h>
#include <grpc/grpc.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "kernels/runtime/host.h"
#include "server/grpc/access.h"
#include "server/wire/growth.h"
#include "server/wire/methods.h"

namespace convserve {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestWait = std::chrono::seconds(10);
// A caller's own timer cancels its call a little before the deadline passes here.
constexpr Duration kDeadlineSkew = 50ms;
// What gRPC and we keep for a call beside its tensors, so that tiny calls are bounded too.
constexpr int64_t kCallBytes = 16 << 10;
// A status travels as a header, and most clients refuse more than 8 KiB of those.
constexpr size_t kLongestMessage = 2400;

grpc::Status ToStatus(const Error& error) {
  const auto code = [&] {
    switch (error.code()) {
      case ErrorCode::kInvalidArgument: return grpc::INVALID_ARGUMENT;
      case ErrorCode::kNotFound: return grpc::NOT_FOUND;
      case ErrorCode::kResourceExhausted: return grpc::RESOURCE_EXHAUSTED;
      case ErrorCode::kDeadlineExceeded: return grpc::DEADLINE_EXCEEDED;
      case ErrorCode::kCancelled: return grpc::CANCELLED;
      case ErrorCode::kUnavailable:
      case ErrorCode::kDeviceLost: return grpc::UNAVAILABLE;
      case ErrorCode::kInternal: break;
    }
    return grpc::INTERNAL;
  }();
  return {code, std::string(error.what()).substr(0, kLongestMessage)};
}

Time DeadlineOf(const grpc::ServerContextBase& context, Time now) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left < std::chrono::hours(24 * 365) ? now + left : Time::max();
}

v1::Stats ToStats(const Outcome& outcome, const DeviceInfo& device) {
  v1::Stats stats;
  stats.set_batch_size(outcome.batch_size);
  stats.set_device(device.name);
  stats.set_queue_seconds(Seconds(outcome.queue));
  stats.set_prepare_seconds(Seconds(outcome.stages.prepare));
  stats.set_upload_seconds(Seconds(outcome.stages.upload));
  stats.set_compute_seconds(Seconds(outcome.stages.compute));
  stats.set_download_seconds(Seconds(outcome.stages.download));
  return stats;
}

// The steps run one after another, each on whichever thread ended the wait before it. Only OnCancel
// and the two evictions can come at any time. A step that starts a wait or ends the call does so
// last, because the call may be gone the moment after.
class Call final : public grpc::ServerGenericBidiReactor {
 public:
  Call(Core& core, size_t method, grpc::GenericCallbackServerContext& context)
      : core_(core), method_(method), context_(context) {
    ++core_.open_calls;
  }

  void Start() {
    if (const grpc::Status access = CheckToken(core_.config, context_); !access.ok()) {
      return Fail(access);
    }
    Try([&] {
      if (const Phase phase = core_.phase; phase != Phase::kServing) {
        throw Error(ErrorCode::kUnavailable, phase == Phase::kStarting
                                                 ? "the server is starting"
                                                 : "the server is shutting down");
      }
      allowed_bytes_ = AllowedBytes();
      if (auto refusal = core_.engine.Refusal(deadline_)) throw *std::move(refusal);
      Reserve(receive_, allowed_bytes_, &Call::Read);
    });
  }

 private:
  int64_t AllowedBytes() const {
    const int64_t limit = core_.config.budget.max_request();
    const auto hint = Header(context_, "convserve-request-bytes");
    int64_t bytes = limit;
    if (hint && (!absl::SimpleAtoi({hint->data(), hint->size()}, &bytes) || bytes < 0)) {
      Refuse("the header convserve-request-bytes is {}; expected a count of bytes", Quoted(*hint));
    }
    if (bytes > limit) {
      Refuse("the request is {}; the limit is {} (256 MiB, or an eighth of --memory-limit if less)",
             BytesToString(bytes), BytesToString(limit));
    }
    return bytes;
  }

  Time GiveUpTime() const {
    const Time now = Clock::now();
    return now + std::min(kLongestWait, (deadline_ - now) / 2);
  }

  void Reserve(MemoryPool::Claim& claim, int64_t bytes, void (Call::*next)()) {
    claim.Request(bytes, GiveUpTime(), [this, next](bool granted) {
      if (granted) return Try([&] { (this->*next)(); });
      Fail({grpc::RESOURCE_EXHAUSTED,
            "the server is overloaded: it had no memory free for this call in time"});
    });
  }

  void Read() {
    // Locked, so that even the quickest eviction ends the call only after the read has begun.
    const std::shared_ptr<Call> self = self_;
    const std::lock_guard lock(eviction_mutex_);
    receive_.BeginTransfer(Clock::now(), [self] {
      const std::lock_guard begun(self->eviction_mutex_);
      self->Fail({grpc::RESOURCE_EXHAUSTED, "the request was slow to arrive while others waited"});
    });
    StartRead(&request_);
  }

  void OnReadDone(bool ok) override {
    if (!receive_.EndTransfer(Clock::now(), ok)) return;
    if (!ok) return Fail({grpc::CANCELLED, "the request never arrived whole"});
    Try([&] { Received(); });
  }

  void Received() {
    const auto size = static_cast<int64_t>(request_.Length());
    received_bytes_ = size;
    if (size > allowed_bytes_) {
      Refuse("the request has {} bytes, but the header convserve-request-bytes promised {}", size,
             allowed_bytes_);
    }
    receive_.Shrink(size);
    if (const int64_t limit = core_.config.budget.max_request(); size > limit / wire::kMostGrowth) {
      grpc::ProtoBufferReader bytes(&request_);
      wire::CheckGrowth(wire::Methods()[method_], bytes, limit);
    }
    try {
      Decode(false);
    } catch (const NeedsSlowLane&) {
      core_.slow_lane.Add([this, give_up = GiveUpTime()] { DecodeSlowly(give_up); });
    }
  }

  // What this makes is in no pool until the call is admitted, so the lane waits for that.
  void DecodeSlowly(Time give_up) {
    if (cancelled_ || Clock::now() > give_up) {
      return Fail({grpc::RESOURCE_EXHAUSTED,
                   "the server is overloaded: too many calls bring new graphs or shapes"});
    }
    const std::future<void> turn_ended = turn_.emplace().get_future();
    Try([&] { Decode(true); });
    turn_ended.wait();
  }

  void Decode(bool may_be_slow) {
    {
      grpc::ProtoBufferReader bytes(&request_);
      wire::Resources resources{core_.store, core_.models, core_.config.budget.max_request(),
                                core_.config.max_batch, may_be_slow};
      work_ = wire::Methods()[method_].decode(bytes, resources);
    }
    request_.Clear();
    if (!work_.graph) return Send({});

    const int64_t needed = work_.request_bytes + work_.reply_bytes + kCallBytes;
    if (needed > core_.tensors.largest_claim()) {
      Refuse("the call needs {} for its inputs and outputs; the limit is {}, set by --memory-limit",
             BytesToString(needed), BytesToString(core_.tensors.largest_claim()));
    }
    Reserve(tensors_, needed, &Call::Submit);
  }

  void Submit() {
    turn_.reset();
    receive_.Shrink(0);
    const Graph& graph = *work_.graph;
    for (const auto& input : work_.inputs) {
      job_.inputs.push_back(reinterpret_cast<const std::byte*>(input->data()));
    }
    for (const ValueId output : graph.outputs) {
      outputs_.push_back(AllocateHost(graph.RowBytes(output) * work_.rows));
      job_.outputs.push_back(outputs_.back().get());
    }
    job_.graph = std::move(work_.graph);
    job_.rows = work_.rows;
    job_.deadline = deadline_;
    job_.label = method_;
    job_.done = [this](const Outcome& outcome) { Try([&] { Computed(outcome); }); };
    core_.engine.Submit(job_);
  }

  void Computed(const Outcome& outcome) {
    if (outcome.error) return Fail(ToStatus(*outcome.error));
    core_.metrics.CountStages(method_, outcome.queue, outcome.stages);
    job_.graph.reset();
    work_.inputs.clear();
    tensors_.Shrink(work_.reply_bytes + kCallBytes);
    Send(ToStats(outcome, core_.device()));
  }

  void Send(const v1::Stats& stats) {
    const wire::Reply reply = work_.Finish(outputs_, stats);
    reply_ = grpc::ByteBuffer(reply.slices().data(), reply.slices().size());
    core_.metrics.CountCall(method_, grpc::OK, Clock::now() - arrival_, received_bytes_,
                            reply.size());
    if (core_.log.Shows(Log::Level::kDebug)) Report(Log::Level::kDebug, grpc::Status::OK);
    tensors_.BeginTransfer(Clock::now(), [self = self_] { self->DropReply(); });
    StartWriteAndFinish(&reply_, {}, grpc::Status::OK);
  }

  void DropReply() {
    const std::lock_guard lock(eviction_mutex_);
    if (done_) return;
    const grpc::Status status(grpc::RESOURCE_EXHAUSTED,
                              "the reply was not being read while other calls waited");
    Report(Log::Level::kWarning, status);
    grpc_call_cancel_with_status(context_.c_call(), GRPC_STATUS_RESOURCE_EXHAUSTED,
                                 status.error_message().c_str(), nullptr);
  }

  template <typename Step>
  void Try(const Step& step) {
    try {
      step();
    } catch (...) {
      Fail(ToStatus(CurrentError()));
    }
  }

  void Fail(grpc::Status status) {
    turn_.reset();
    if (cancelled_ || status.error_code() == grpc::CANCELLED) {
      status =
          Clock::now() + kDeadlineSkew >= deadline_
              ? grpc::Status(grpc::DEADLINE_EXCEEDED, "the deadline passed")
              : grpc::Status(grpc::CANCELLED, "the caller went away, or gRPC refused its message");
    }
    const grpc::StatusCode code = status.error_code();
    if (code == grpc::RESOURCE_EXHAUSTED)
      context_.AddTrailingMetadata("convserve-retryable", "true");
    core_.metrics.CountCall(method_, code, Clock::now() - arrival_, received_bytes_, 0);
    const Log::Level level = code == grpc::INTERNAL ? Log::Level::kError : Log::Level::kInfo;
    context_.AddTrailingMetadata("convserve-request-id", Report(level, status));
    Finish(status);
  }

  // Logs the call's end, and returns the id that it is logged under.
  std::string Report(Log::Level level, const grpc::Status& status) const {
    thread_local std::mt19937_64 random(std::random_device{}());
    const auto given = Header(context_, "x-request-id");
    std::string id = fmt::format("{:016x}", random());
    core_.log.Write(level, status.ok() ? "call succeeded" : "call failed",
                    {{"request_id", id},
                     {"caller_id", given.value_or("").substr(0, 128)},
                     {"op", wire::Methods()[method_].op},
                     {"peer", context_.peer()},
                     {"code", Name(status.error_code())},
                     {"error", status.error_message()}});
    return id;
  }

  void OnCancel() override {
    cancelled_ = true;
    receive_.Cancel();
    tensors_.Cancel();
    core_.engine.Cancel(job_);
  }

  void OnDone() override {
    tensors_.EndTransfer(Clock::now(), !cancelled_);
    {
      const std::lock_guard lock(eviction_mutex_);
      done_ = true;
    }
    --core_.open_calls;
    const std::shared_ptr<Call> last = std::move(self_);
  }

  Core& core_;
  const size_t method_;
  grpc::GenericCallbackServerContext& context_;
  const Time arrival_ = Clock::now();
  const Time deadline_ = DeadlineOf(context_, arrival_);
  std::shared_ptr<Call> self_{this};  // Shared with an eviction that is under way.
  std::atomic<bool> cancelled_ = false;
  std::mutex eviction_mutex_;
  bool done_ = false;  // and so `context_` is gone

  // Before the memory that they stand for, so that it is freed first.
  MemoryPool::Claim receive_{core_.receive};
  MemoryPool::Claim tensors_{core_.tensors};

  std::optional<std::promise<void>> turn_;  // in the slow lane; destroying it ends the turn
  int64_t allowed_bytes_ = 0;
  int64_t received_bytes_ = 0;
  grpc::ByteBuffer request_;
  wire::Work work_;
  std::vector<Buffer> outputs_;
  Job job_;
  grpc::ByteBuffer reply_;
};

}  // namespace

grpc::ServerGenericBidiReactor* StartCall(Core& core, size_t method,
                                          grpc::GenericCallbackServerContext& context) {
  // gRPC holds back what the call starts until it has the reactor, so the call outlives Start.
  auto* call = new Call(core, method, context);
  call->Start();
  return call;
}

}  // namespace convserve
