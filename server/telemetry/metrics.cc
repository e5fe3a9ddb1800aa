#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <thread>
#include <utility>
#include <vector>

namespace convserve {
namespace {

using prometheus::Counter;
using prometheus::Histogram;

// The codes that a call can end with.
constexpr auto kCodes = std::to_array<std::pair<Code, std::string_view>>({
    {std::nullopt, "OK"},
    {ErrorCode::kCancelled, "CANCELLED"},
    {ErrorCode::kInvalidArgument, "INVALID_ARGUMENT"},
    {ErrorCode::kDeadlineExceeded, "DEADLINE_EXCEEDED"},
    {ErrorCode::kNotFound, "NOT_FOUND"},
    {ErrorCode::kResourceExhausted, "RESOURCE_EXHAUSTED"},
    {ErrorCode::kUnavailable, "UNAVAILABLE"},
    {ErrorCode::kUnauthenticated, "UNAUTHENTICATED"},
    {ErrorCode::kUnimplemented, "UNIMPLEMENTED"},
    {ErrorCode::kInternal, "INTERNAL"},
});

size_t IndexOf(Code code) {
  if (code == ErrorCode::kDeviceLost) code = ErrorCode::kUnavailable;
  size_t index = 0;
  while (index + 1 < kCodes.size() && kCodes[index].first != code) ++index;
  return index;
}

Histogram::BucketBoundaries SecondsBuckets() {
  return {1e-5,   2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 1e-2,
          2.5e-2, 5e-2,   0.1,  0.25, 0.5,    1,    2.5,  5,      10,   30};
}

// One method's series, looked up once so that a call need not.
struct Series {
  std::array<Counter*, kCodes.size()> requests;
  Histogram* duration;
  std::array<Histogram*, 4> stages;
  Histogram* batch_size;
  Counter* received;
  Counter* sent;
  Counter* prepare;
};

Series Register(prometheus::Registry& registry, const std::string& op) {
  const auto counter = [&](const char* name, const char* help, prometheus::Labels labels = {}) {
    labels["op"] = op;
    return &prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
  };
  const auto histogram = [&](const char* name, const char* help,
                             const Histogram::BucketBoundaries& buckets,
                             prometheus::Labels labels = {}) {
    labels["op"] = op;
    auto& family = prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
    return &family.Add(labels, buckets);
  };
  Series series{};
  for (size_t i = 0; i < kCodes.size(); ++i) {
    series.requests[i] = counter("convserve_requests_total", "Calls that have ended.",
                                 {{"code", std::string(kCodes[i].second)}});
  }
  series.duration =
      histogram("convserve_request_duration_seconds",
                "From a call's arrival until its reply is ready to send.", SecondsBuckets());
  for (size_t i = 0; const char* stage : {"queue", "upload", "compute", "download"}) {
    series.stages[i++] =
        histogram("convserve_stage_duration_seconds", "Where successful calls spent their time.",
                  SecondsBuckets(), {{"stage", stage}});
  }
  series.batch_size = histogram("convserve_batch_size", "Samples in each batch.",
                                {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024});
  series.received = counter("convserve_received_bytes_total", "Bytes of requests read.");
  series.sent = counter("convserve_sent_bytes_total", "Bytes of replies handed to gRPC.");
  series.prepare = counter("convserve_prepare_seconds_total",
                           "Time spent finding or making plans and packed weights.");
  return series;
}

// The metrics whose values live elsewhere.
class Sampler final : public prometheus::Collectable {
 public:
  Sampler(const Device& device, std::function<Readings()> read)
      : device_(device), read_(std::move(read)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry registry;
    const auto gauge = [&](const char* name, const char* help, double value,
                           const prometheus::Labels& labels = {}) {
      prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(value);
    };
    const auto counter = [&](const char* name, const char* help, double value,
                             const prometheus::Labels& labels = {}) {
      auto& family = prometheus::BuildCounter().Name(name).Help(help).Register(registry);
      family.Add(labels).Increment(value);
    };
    const Readings now = read_();
    const auto& [plans, packed, arena_bytes, replayed_batches, tuning] = device_.stats();

    gauge("convserve_build_info", "Always 1.", 1,
          {{"version", CONVSERVE_VERSION}, {"device", device_.info().name}});
    gauge("convserve_ready", "1 while the server takes work.", now.ready);
    gauge("convserve_cpu_fallback", "1 if --device auto found no GPU.", now.cpu_fallback);
    gauge("convserve_queue_depth", "Calls waiting for a worker.", now.queued_calls);
    counter("convserve_device_busy_seconds_total", "Time running batches, averaged over workers.",
            Seconds(now.busy));
    gauge("convserve_memory_limit_bytes", "The value of --memory-limit.", now.memory_limit);
    gauge("process_resident_memory_bytes", "Resident memory.", now.resident_bytes);
    for (const auto& [pool, bytes] : {std::pair{"receive", now.receive.used_bytes},
                                      {"tensors", now.tensors.used_bytes},
                                      {"unread", now.unread_bytes},
                                      {"store", now.store.cost},
                                      {"arena", arena_bytes},
                                      {"packed", packed.cost}}) {
      gauge("convserve_memory_bytes", "Memory held or set aside.", bytes, {{"pool", pool}});
    }
    for (const auto& [pool, stats] :
         {std::pair{"receive", now.receive}, {"tensors", now.tensors}}) {
      gauge("convserve_memory_waiting_calls", "Calls waiting for memory.", stats.waiting,
            {{"pool", pool}});
      counter("convserve_stalled_calls_total", "Calls ended for stalling while others waited.",
              stats.stalled, {{"pool", pool}});
    }
    for (const auto& [cache, stats] :
         {std::pair{"store", now.store}, {"plan", plans}, {"packed", packed}}) {
      counter("convserve_cache_hits_total", "Look-ups that found their entry.", stats.hits,
              {{"cache", cache}});
      counter("convserve_cache_misses_total", "Look-ups that did not.", stats.misses,
              {{"cache", cache}});
    }
    counter("convserve_replayed_batches_total", "Batches that ran as one CUDA graph.",
            replayed_batches);
    for (size_t kind = 0; kind < kFallbackNames.size(); ++kind) {
      counter("convserve_fallbacks_total", "Times that the GPU took a slower way to an answer.",
              device_.backend().fallbacks().count(static_cast<Fallback>(kind)),
              {{"kind", std::string(kFallbackNames[kind])}});
    }
    gauge("convserve_tuning_waiting_layers", "Layers whose engines are yet to be timed.",
          tuning.waiting);
    for (const auto& [result, count] :
         {std::pair{"kept", tuning.kept}, {"improved", tuning.improved}}) {
      counter("convserve_tuned_layers_total", "Layers whose engines have been timed.", count,
              {{"result", result}});
    }
    counter("convserve_tuning_seconds_total", "Idle time spent on timing engines.",
            Seconds(tuning.spent));
    return registry.Collect();
  }

 private:
  const Device& device_;
  std::function<Readings()> read_;
};

}  // namespace

std::string_view CodeName(Code code) { return kCodes[IndexOf(code)].second; }

struct Metrics::State {
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  std::vector<Series> methods;
  std::shared_ptr<Sampler> sampler;
  std::unique_ptr<prometheus::Exposer> exposer;
};

Metrics::Metrics(const std::vector<std::string>& ops) : state_(std::make_unique<State>()) {
  for (const std::string& op : ops) {
    state_->methods.push_back(Register(*state_->registry, op));
  }
}

Metrics::~Metrics() = default;

int Metrics::Serve(const std::string& address, const Device& device,
                   std::function<Readings()> read) {
  state_->sampler = std::make_shared<Sampler>(device, std::move(read));
  state_->exposer = std::make_unique<prometheus::Exposer>(address);
  state_->exposer->RegisterCollectable(state_->registry);
  state_->exposer->RegisterCollectable(state_->sampler);
  return state_->exposer->GetListeningPorts().front();
}

void Metrics::Stop() {
  if (!state_->exposer) return;
  state_->exposer->RemoveCollectable(state_->sampler);
  // CivetWeb 1.15 takes up to two seconds to notice that it should stop. The process need not wait.
  std::thread([exposer = std::move(state_->exposer)] {}).detach();
}

void Metrics::CountCall(size_t method, Code code, Duration duration, int64_t received_bytes,
                        int64_t sent_bytes) {
  const Series& series = state_->methods[method];
  series.requests[IndexOf(code)]->Increment();
  series.duration->Observe(Seconds(duration));
  series.received->Increment(received_bytes);
  series.sent->Increment(sent_bytes);
}

void Metrics::CountStages(size_t method, Duration queued, const Timings& stages) {
  const auto& [queue, upload, compute, download] = state_->methods[method].stages;
  queue->Observe(Seconds(queued));
  upload->Observe(Seconds(stages.upload));
  compute->Observe(Seconds(stages.compute));
  download->Observe(Seconds(stages.download));
}

void Metrics::CountBatch(size_t method, int64_t samples, const Timings& timings) {
  state_->methods[method].batch_size->Observe(samples);
  state_->methods[method].prepare->Increment(Seconds(timings.prepare));
}

}  // namespace convserve
