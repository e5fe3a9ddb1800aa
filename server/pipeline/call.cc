#include "server/pipeline/call.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "kernels/runtime/host.h"

namespace convserve {
namespace {

using Verdict = MemoryPool::Verdict;

// A caller's own timer cancels its call a little before the deadline passes here.
constexpr Duration kDeadlineSkew = std::chrono::milliseconds(50);
// What the front end and we keep for a call beside its tensors, so that tiny calls are bounded too.
constexpr int64_t kCallBytes = 16 << 10;

Error Gone() {
  return {ErrorCode::kCancelled, "the caller went away, or its message was cut short or refused"};
}

Error Refusal(Verdict verdict, std::string_view wanted) {
  if (verdict == Verdict::kCancelled) return Gone();
  return {ErrorCode::kResourceExhausted,
          verdict == Verdict::kLineFull
              ? fmt::format("the server is overloaded: {} calls wait for {}, and this caller has "
                            "the most of them",
                            Budget::kWaitingCalls, wanted)
              : fmt::format("the server is overloaded: the call waited for {} for half of the time "
                            "to its deadline",
                            wanted)};
}

v1::Stats ToStats(const Outcome& outcome, const DeviceInfo& device, const ModelVersion* version) {
  v1::Stats stats;
  if (version != nullptr) stats.set_model_version(version->version);
  stats.set_batch_size(outcome.batch_size);
  stats.set_device(device.name);
  stats.set_queue_seconds(Seconds(outcome.queue));
  stats.set_prepare_seconds(Seconds(outcome.stages.prepare));
  stats.set_upload_seconds(Seconds(outcome.stages.upload));
  stats.set_compute_seconds(Seconds(outcome.stages.compute));
  stats.set_download_seconds(Seconds(outcome.stages.download));
  return stats;
}

}  // namespace

Call::Call(Core& core, size_t method, Caller caller, Time deadline) : core_(core), method_(method) {
  job_.caller = caller;
  job_.deadline = deadline;
}

void Call::Admit(std::optional<int64_t> bytes) {
  hint_ = bytes;
  try {
    CheckHeaders();
  } catch (...) {
    return Fail(CurrentError());
  }
  Await(hint_.value_or(core_.config.budget.max_request()));
  Reserve(receive_, hint_.value_or(core_.usual_bytes[method_].get()), nullptr, &Call::Granted);
}

void Call::CheckHeaders() {
  CheckToken(core_.config, FindHeader("authorization"));
  if (const Phase phase = core_.phase; phase != Phase::kServing) {
    throw Error(ErrorCode::kUnavailable, phase == Phase::kStarting ? "the server is starting"
                                                                   : "the server is shutting down");
  }
  if (!hint_) hint_ = SizeHint(FindHeader("convserve-request-bytes"));
  CheckRequestSize(core_.config.budget, hint_.value_or(0));
  priority_ = PriorityOf(FindHeader("convserve-priority"));
  job_.caller.priority = priority_.value_or(Priority::kNormal);
}

void Call::Granted() {
  // Other calls may have bettered the guess while this one waited.
  const int64_t expected = hint_.value_or(core_.usual_bytes[method_].get());
  receive_.Resize(expected);
  Read(expected);
}

void Call::Received(int64_t bytes) {
  request_bytes_ = bytes;
  receive_.Resize(request_bytes_);
  if (!hint_) core_.usual_bytes[method_].Learn(request_bytes_);
  Post(core_.PoolFor(request_bytes_), &Call::Decode);
}

void Call::Decode() {
  if (hint_ && request_bytes_ > *hint_) {
    Refuse("the request has {} bytes, but the header convserve-request-bytes promised {}",
           request_bytes_, *hint_);
  }
  if (TryDecode(false)) return ReserveTensors();
  Post(core_.heavy_tasks, &Call::AwaitCompiler);
}

void Call::AwaitCompiler() { Reserve(compiler_, 1, &core_.heavy_tasks, &Call::Compile); }

void Call::Compile() {
  TryDecode(true);
  ReserveTensors();
}

bool Call::TryDecode(bool may_compile) {
  const std::shared_ptr<const Models> models = core_.repository.snapshot();
  wire::Resources resources{core_.store,
                            *models,
                            subject_,
                            core_.config.budget.max_request(),
                            core_.config.model_control,
                            may_compile,
                            core_.config.shared_memory ? &core_.regions : nullptr};
  wire::Decoded decoded = Parse(resources);
  job_.caller.priority = priority_.value_or(subject_.queueing.priority);
  if (!decoded) return false;
  work_ = *std::move(decoded);
  return true;
}

void Call::ReserveTensors() {
  if (work_.order) {
    work_.order->done = [this](const std::optional<Error>& error) {
      outcome_.error = error;
      Post(core_.quick_tasks, &Call::Encode);
    };
    return core_.repository.Submit(*work_.order);
  }
  if (!work_.graph) return Encode();
  const int64_t needed = work_.request_bytes + work_.fill_bytes + work_.reply_bytes + kCallBytes;
  if (needed > core_.tensors.largest_claim()) {
    Refuse("the call needs {} for its {}inputs and outputs; the limit is {}, set by --memory-limit",
           BytesToString(needed), work_.fill_bytes == 0 ? "" : "decoded pictures, ",
           BytesToString(core_.tensors.largest_claim()));
  }
  Reserve(tensors_, needed, &core_.PoolFor(request_bytes_), &Call::Proceed);
}

void Call::Proceed() {
  compiler_.Resize(0);
  Placed();
  if (work_.fills.empty()) return Execute();
  receive_.Resize(0);
  Post(core_.heavy_tasks, &Call::Fill);
}

void Call::Fill() {
  for (const auto& fill : std::exchange(work_.fills, {})) fill();
  tensors_.Resize(work_.request_bytes + work_.reply_bytes + kCallBytes);
  Execute();
}

void Call::Execute() {
  Backend& backend = core_.engine.device().backend();
  for (auto& input : std::exchange(work_.inputs, {})) {
    if (const Buffer pinned = backend.AllocatePinned(std::ssize(*input))) {
      std::memcpy(pinned.get(), input->data(), input->size());
      inputs_.push_back(pinned);
      job_.inputs.push_back(pinned.get());
    } else {
      inputs_.push_back(input);
      job_.inputs.push_back(reinterpret_cast<const std::byte*>(input->data()));
    }
  }
  receive_.Resize(0);
  for (const ValueId output : work_.graph->outputs) {
    const int64_t bytes = work_.graph->RowBytes(output) * work_.rows;
    const Buffer pinned = backend.AllocatePinned(bytes);
    job_.outputs.push_back(outputs_.emplace_back(pinned ? pinned : AllocateHost(bytes)).get());
  }
  job_.graph = work_.graph;
  job_.rows = work_.rows;
  if (const ModelVersion* version = subject_.version.get()) {
    const ModelSettings& settings = version->settings;
    job_.limits = {settings.max_batch, core_.device().batch_bytes, settings.max_batch_delay};
  }
  if (const auto timeout = subject_.queueing.timeout) job_.start_by = Clock::now() + *timeout;
  job_.led_batch = [this](int64_t samples, const Timings& timings) {
    core_.metrics.CountBatch(method_, samples, timings);
    if (subject_.meter) subject_.meter->CountBatch(samples, timings);
  };
  job_.done = [this](const Outcome& outcome) {
    outcome_ = outcome;
    Post(core_.PoolFor(outcome.error ? 0 : work_.reply_bytes), &Call::Encode);
  };
  core_.engine.Submit(job_);
}

void Call::Encode() {
  if (outcome_.error) return Fail(*outcome_.error);
  if (work_.graph) core_.metrics.CountStages(method_, outcome_.queue, outcome_.stages);
  inputs_.clear();
  job_.graph.reset();
  work_.graph.reset();
  tensors_.Resize(work_.reply_bytes + kCallBytes);
  wire::Reply reply =
      work_.Finish(outputs_, ToStats(outcome_, core_.device(), subject_.version.get()));
  Count(std::nullopt, reply.size());
  if (core_.log.Shows(Log::Level::kDebug)) Report(Log::Level::kDebug, nullptr);
  Send(std::move(reply));
}

// A caller that is slow to read its reply must not keep an old version in memory.
void Call::Count(Code code, int64_t sent_bytes) {
  const Duration duration = Clock::now() - arrival_;
  core_.metrics.CountCall(method_, code, duration, request_bytes_, sent_bytes);
  if (subject_.meter) {
    subject_.meter->CountCall(code, duration, subject_.samples, outcome_.queue, outcome_.stages);
  }
  if (subject_.version) version_ = std::exchange(subject_.version, nullptr)->version;
}

void Call::Reserve(MemoryPool::Claim& claim, int64_t bytes, TaskPool* pool, Step next) {
  const Time now = Clock::now();
  const Time give_up = now + (job_.deadline - now) / 2;
  const auto decided = [this, &claim, pool, next](Verdict verdict) {
    if (verdict == Verdict::kGranted) return pool != nullptr ? Post(*pool, next) : Try(next);
    if (verdict == Verdict::kCancelled && !cancelled_) return Fail(*left_line_);
    Fail(Refusal(verdict, &claim == &compiler_ ? "a turn to be compiled" : "memory"));
  };
  if (claim.Request(job_.caller, bytes, give_up, decided)) Try(next);
}

void Call::Post(TaskPool& pool, Step stage) {
  pool.Post([this, stage] { cancelled_ ? Fail(Gone()) : Try(stage); });
}

void Call::Try(Step stage) {
  try {
    (this->*stage)();
  } catch (...) {
    Fail(CurrentError());
  }
}

void Call::Cancel() {
  cancelled_ = true;
  for (MemoryPool::Claim* claim : {&receive_, &compiler_, &tensors_}) claim->Cancel();
  core_.engine.Cancel(job_);
}

void Call::LeaveLine(const Error& error) {
  left_line_ = error;
  receive_.Cancel();
}

void Call::Fail(Error error) {
  compiler_.Resize(0);
  if (cancelled_ || error.code() == ErrorCode::kCancelled) {
    const bool late = Clock::now() + kDeadlineSkew >= job_.deadline;
    error = late ? Error(ErrorCode::kDeadlineExceeded, "the deadline passed") : Gone();
  }
  job_.graph.reset();
  work_.graph.reset();
  Count(error.code(), 0);
  const bool ours = error.code() == ErrorCode::kInternal;
  Reject(error, Report(ours ? Log::Level::kError : Log::Level::kInfo, &error));
}

std::string Call::Report(Log::Level level, const Error* error) const {
  thread_local std::mt19937_64 random(std::random_device{}());
  const std::string_view caller_id =
      subject_.id.empty() ? FindHeader("x-request-id").value_or("") : subject_.id;
  std::string id = fmt::format("{:016x}", random());
  core_.log.Write(level, error == nullptr ? "call succeeded" : "call failed",
                  {{"request_id", id},
                   {"caller_id", caller_id.substr(0, wire::Subject::kLongest)},
                   {"trace_id", TraceIdOf(FindHeader("traceparent"))},
                   {"op", core_.ops[method_]},
                   {"model", subject_.model},
                   {"version", version_},
                   {"peer", Peer()},
                   {"code", CodeName(error == nullptr ? Code() : error->code())},
                   {"error", error == nullptr ? "" : error->what()}});
  return id;
}

}  // namespace convserve
