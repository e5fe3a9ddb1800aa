#include "client/cli/load.h"

#include <absl/status/status.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/proto_buffer_reader.h>
#include <malloc.h>
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <ctime>
#include <deque>
#include <mutex>
#include <thread>

#include "client/cpp/connection.h"

namespace convserve::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Time = std::chrono::time_point<Clock, Seconds>;

// Copies of it share `bytes`, which must outlive them.
grpc::ByteBuffer View(const std::string& bytes) {
  const grpc::Slice slice(bytes.data(), bytes.size(), grpc::Slice::STATIC_SLICE);
  return {&slice, 1};
}

// Every op's response, and Run's, is made of messages, with its stats in the same field.
bool ReadStats(grpc::ByteBuffer& reply, v1::Stats& stats) {
  grpc::ProtoBufferReader reader(&reply);
  google::protobuf::io::CodedInputStream stream(&reader);
  int size = 0;
  for (uint32_t tag = 0; (tag = stream.ReadTag()) != 0 && stream.ReadVarintSizeAsInt(&size);) {
    if (tag >> 3 == v1::RunResponse::kStatsFieldNumber) {
      stream.PushLimit(size);
      return stats.ParseFromCodedStream(&stream);
    }
    stream.Skip(size);
  }
  return false;
}

// One connection's share of a schedule.
struct Share {
  int concurrency;
  std::optional<Seconds> interval;
  int64_t calls;  // at that interval
  Time first_due;
  Time warm;
  Time end;
  client::Timeout timeout;
};

class Lane {
 public:
  Lane(const client::Connection& connection, const client::Recording& recording, const Share& share)
      : connection_(connection),
        share_(share),
        path_("/convserve.v1.ConvService/" +
              recording.request_name.substr(0, recording.request_name.rfind("Request"))),
        request_(View(recording.request)),
        resend_(View(recording.resend)),
        collector_([this] { Collect(); }),
        starter_([this] { StartAll(); }) {}

  int64_t replies() const { return replies_; }

  const Tally& Finish() {
    starter_.join();
    collector_.join();
    return tally_;
  }

 private:
  struct Call {
    Time due;
    size_t route;
    bool resent;
    grpc::ClientContext context{};
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader{};
    grpc::ByteBuffer reply{};
    grpc::Status status{};
  };

  void Start(Time due, size_t route, bool resend = false) {
    auto* call = new Call{due, route, resend};  // The queue hands it to Collect.
    const grpc::ByteBuffer& request = resend ? resend_ : request_;
    const auto& channels = connection_.routes()[route % connection_.routes().size()];
    call->context.set_deadline(client::Deadline(share_.timeout));
    connection_.AddHeaders(call->context, request.Length());
    call->reader = grpc::GenericStub(resend ? channels.resends : channels.calls)
                       .PrepareUnaryCall(&call->context, path_, request, &queue_);
    call->reader->StartCall();
    call->reader->Finish(&call->reply, &call->status, call);
  }

  // A fixed rate is kept on this thread, since gRPC's own timers round up to a millisecond.
  void StartAll() {
    prctl(PR_SET_TIMERSLACK, 1);
    if (share_.interval) {
      KeepRate(*share_.interval);
    } else {
      for (int i = 0; i < share_.concurrency && Reserve(); ++i) Start(Clock::now(), i);
    }
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return in_flight_ == 0; });
    queue_.Shutdown();
  }

  void KeepRate(Seconds interval) {
    for (int64_t i = 0; i < share_.calls; ++i) {
      const Time due = share_.first_due + i * interval;
      std::this_thread::sleep_until(due);
      // A late wake-up may still send the last calls, but a backlog may not prolong the run.
      if (Clock::now() > share_.end + Seconds(0.1) || !Reserve()) {
        tally_.unsent = share_.calls - i;
        return;
      }
      Start(due, i);
    }
  }

  // Waits for room for one more call. False if the time is up first.
  bool Reserve() {
    std::unique_lock lock(mutex_);
    if (!ended_.wait_until(lock, share_.end, [this] { return in_flight_ < share_.concurrency; })) {
      return false;
    }
    ++in_flight_;
    return true;
  }

  void Collect() {
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
      const std::unique_ptr<Call> call(static_cast<Call*>(tag));
      const Time now = Clock::now();
      if (call->status.error_code() == grpc::NOT_FOUND && !call->resent && resend_.Length() > 0) {
        Start(call->due, call->route, true);
        continue;
      }
      if (!share_.interval && now < share_.end) {
        Start(now, call->route + 1);
      } else {
        const std::lock_guard lock(mutex_);
        --in_flight_;
        ended_.notify_one();
      }
      if (now >= share_.warm) Count(*call, now);
    }
  }

  void Count(Call& call, Time now) {
    ++replies_;
    tally_.seconds = (now - share_.warm).count();
    if (call.status.ok() && !ReadStats(call.reply, stats_)) {
      call.status = {grpc::INTERNAL, "the reply has no stats"};
    }
    if (!call.status.ok()) {
      const auto code = static_cast<absl::StatusCode>(call.status.error_code());
      Tally::Failure& failure = tally_.failures[absl::StatusCodeToString(code)];
      if (failure.count++ == 0) failure.message = call.status.error_message();
      return;
    }
    tally_.latencies.push_back(static_cast<float>((now - call.due).count()));
    ++tally_.batch_sizes[stats_.batch_size()];
    const std::array stages = {stats_.queue_seconds(), stats_.prepare_seconds(),
                               stats_.upload_seconds(), stats_.compute_seconds(),
                               stats_.download_seconds()};
    for (size_t i = 0; i < stages.size(); ++i) tally_.stage_seconds[i] += stages[i];
  }

  const client::Connection& connection_;
  const Share share_;
  const std::string path_;
  const grpc::ByteBuffer request_;
  const grpc::ByteBuffer resend_;
  grpc::CompletionQueue queue_;
  std::mutex mutex_;
  std::condition_variable ended_;
  int in_flight_ = 0;
  std::atomic<int64_t> replies_ = 0;
  v1::Stats stats_;
  Tally tally_;
  std::jthread collector_;
  std::jthread starter_;
};

void Merge(const Tally& part, Tally& whole) {
  whole.seconds = std::max(whole.seconds, part.seconds);
  whole.latencies.insert(whole.latencies.end(), part.latencies.begin(), part.latencies.end());
  for (size_t i = 0; i < kStages.size(); ++i) whole.stage_seconds[i] += part.stage_seconds[i];
  for (const auto& [size, count] : part.batch_sizes) whole.batch_sizes[size] += count;
  for (const auto& [code, failure] : part.failures) {
    whole.failures.try_emplace(code, Tally::Failure{0, failure.message}).first->second.count +=
        failure.count;
  }
  whole.unsent += part.unsent;
}

}  // namespace

LoadGenerator::LoadGenerator(const Remote& remote, int connections, const Calls& calls)
    : timeout_(remote.timeout()), recording_(std::make_shared<client::Recording>()) {
  // By default glibc gives large blocks back to the kernel, and each reply pays to fault them in.
  // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  // NOLINTEND(concurrency-mt-unsafe)
  calls(client::Client(remote.Open(recording_.get())));
  for (int i = 0; i < connections; ++i) {
    connections_.push_back(remote.Open());
    // Connects, so that no measured call has to.
    client::Client(connections_.back()).Health(timeout_);
  }
}

Tally LoadGenerator::Run(const Schedule& schedule, const Progress& progress) const {
  const Time start = Clock::now();
  const Time warm = start + Seconds(schedule.warmup_seconds);
  const Time end = warm + Seconds(schedule.seconds);
  const int count = std::min(static_cast<int>(connections_.size()), schedule.concurrency);
  std::deque<Lane> lanes;
  for (int i = 0; i < count; ++i) {
    Share share{(schedule.concurrency + i) / count, std::nullopt, 0, start, warm, end, timeout_};
    if (schedule.calls_per_second) {
      const double rate = *schedule.calls_per_second;
      const int64_t calls = std::llround((schedule.warmup_seconds + schedule.seconds) * rate);
      share.interval = Seconds(count / rate);
      share.calls = (std::max<int64_t>(calls, 1) + count - 1 - i) / count;
      share.first_due += Seconds(i / rate);
    }
    lanes.emplace_back(*connections_[i], *recording_, share);
  }

  const auto wait_until = [&](Time until) {
    for (Time now = Clock::now(); now < until; now = Clock::now()) {
      int64_t replies = 0;
      for (const Lane& lane : lanes) replies += lane.replies();
      progress((now - warm).count(), replies);
      std::this_thread::sleep_until(std::min(until, now + Seconds(0.25)));
    }
  };
  wait_until(warm);
  const std::clock_t cpu_when_warm = std::clock();
  wait_until(end);

  Tally tally{.seconds = schedule.seconds};
  for (Lane& lane : lanes) Merge(lane.Finish(), tally);
  tally.cpu_seconds = static_cast<double>(std::clock() - cpu_when_warm) / CLOCKS_PER_SEC;
  std::ranges::sort(tally.latencies);
  return tally;
}

size_t LoadGenerator::request_bytes() const { return recording_->request.size(); }

}  // namespace convserve::cli
