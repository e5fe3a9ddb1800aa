#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace convserve {
namespace {

using prometheus::Counter;
using prometheus::Histogram;
using prometheus::Labels;

Histogram::BucketBoundaries SecondsBuckets() {
  return {kSecondsBuckets.begin(), kSecondsBuckets.end()};
}

Histogram::BucketBoundaries BatchBuckets() { return {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}; }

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
  const auto counter = [&](const char* name, const char* help, Labels labels = {}) {
    labels["op"] = op;
    return &prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
  };
  const auto histogram = [&](const char* name, const char* help,
                             const Histogram::BucketBoundaries& buckets, Labels labels = {}) {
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
  series.batch_size = histogram("convserve_batch_size", "Samples in each batch.", BatchBuckets());
  series.received = counter("convserve_received_bytes_total", "Bytes of requests read.");
  series.sent = counter("convserve_sent_bytes_total", "Bytes of replies handed to gRPC.");
  series.prepare = counter("convserve_prepare_seconds_total",
                           "Time spent finding or making plans and packed weights.");
  return series;
}

// The series of one scrape.
struct Page {
  void Gauge(const char* name, const char* help, double value, const Labels& labels = {}) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(value);
  }
  void Count(const char* name, const char* help, double value, const Labels& labels = {}) {
    prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels).Increment(
        value);
  }
  Histogram& Spread(const char* name, const char* help, const Histogram::BucketBoundaries& buckets,
                    const Labels& labels) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(labels,
                                                                                     buckets);
  }

  prometheus::Registry registry;
};

void AddModelCalls(const std::string& model, const std::string& version,
                   const ModelMeter::Totals& totals, Page& page) {
  for (size_t i = 0; i < kCodes.size(); ++i) {
    if (version.empty() && totals.calls[i].count == 0) continue;
    page.Count("convserve_model_requests_total", "Calls to a model that have ended.",
               totals.calls[i].count,
               {{"model", model}, {"version", version}, {"code", std::string(kCodes[i].second)}});
  }
}

void AddVersion(const std::string& model, const ModelReading::Version& reading, Page& page) {
  const ModelMeter::Totals& totals = reading.totals;
  const Labels labels = {{"model", model}, {"version", reading.version}};
  const auto with = [&](const char* name, const char* value) {
    Labels more = labels;
    more[name] = value;
    return more;
  };
  AddModelCalls(model, reading.version, totals, page);

  Duration time{};
  for (const ModelMeter::Calls& calls : totals.calls) time += calls.time;
  page.Spread("convserve_model_request_duration_seconds",
              "From a call's arrival until its reply is ready to send.", SecondsBuckets(), labels)
      .ObserveMultiple({totals.durations.begin(), totals.durations.end()}, Seconds(time));
  for (const auto& [stage, spent] : {std::pair{"queue", totals.queue},
                                     {"prepare", totals.stages.prepare},
                                     {"upload", totals.stages.upload},
                                     {"compute", totals.stages.compute},
                                     {"download", totals.stages.download}}) {
    page.Count("convserve_model_stage_seconds_total", "Where successful calls spent their time.",
               Seconds(spent), with("stage", stage));
  }

  const Histogram::BucketBoundaries bounds = BatchBuckets();
  std::vector<double> counts(bounds.size() + 1);
  int64_t samples = 0;
  for (const auto& [size, batches] : totals.batches) {
    counts[std::ranges::lower_bound(bounds, size) - bounds.begin()] += batches.count;
    samples += size * batches.count;
  }
  page.Spread("convserve_model_batch_size", "Samples in each batch.", bounds, labels)
      .ObserveMultiple(counts, samples);
  for (const auto& [kind, bytes] :
       {std::pair{"weights", reading.weight_bytes}, {"packed", reading.packed_bytes}}) {
    page.Gauge("convserve_model_memory_bytes", "What a version's weights take.", bytes,
               with("kind", kind));
  }
}

void AddModels(const std::vector<ModelReading>& models, Page& page) {
  int64_t refusals = 0;
  for (const ModelReading& model : models) {
    refusals += model.refusals;
    page.Gauge("convserve_model_refusals", "A model's versions and config that are now refused.",
               model.refusals, {{"model", model.name}});
    AddModelCalls(model.name, "", model.unserved, page);
    for (const auto& version : model.versions) AddVersion(model.name, version, page);
  }
  page.Gauge("convserve_models_refused", "The versions and configs that are now refused.",
             refusals);
}

// The metrics whose values live elsewhere.
std::vector<prometheus::MetricFamily> Collect(const Device& device, const Readings& now) {
  Page page;
  const auto& [plans, packed, arena_bytes, replayed_batches, tuning] = device.stats();

  page.Gauge("convserve_build_info", "Always 1.", 1,
             {{"version", CONVSERVE_VERSION}, {"device", device.info().name}});
  page.Gauge("convserve_ready", "1 while health says SERVING.", now.ready);
  page.Gauge("convserve_cpu_fallback", "1 if --device auto found no GPU.", now.cpu_fallback);
  page.Gauge("convserve_queue_depth", "Calls waiting for a worker.", now.queued_calls);
  page.Count("convserve_device_busy_seconds_total", "Time running batches, averaged over workers.",
             Seconds(now.busy));
  page.Gauge("convserve_memory_limit_bytes", "The value of --memory-limit.", now.memory_limit);
  page.Gauge("process_resident_memory_bytes", "Resident memory.", now.resident_bytes);
  for (const auto& [pool, bytes] : {std::pair{"receive", now.receive.used_bytes},
                                    {"tensors", now.tensors.used_bytes},
                                    {"unread", now.unread_bytes},
                                    {"store", now.store.cost},
                                    {"arena", arena_bytes},
                                    {"packed", packed.cost}}) {
    page.Gauge("convserve_memory_bytes", "Memory held or set aside.", bytes, {{"pool", pool}});
  }
  for (const auto& [pool, stats] : {std::pair{"receive", now.receive}, {"tensors", now.tensors}}) {
    page.Gauge("convserve_memory_waiting_calls", "Calls waiting for memory.", stats.waiting,
               {{"pool", pool}});
    page.Count("convserve_stalled_calls_total", "Calls ended for stalling while others waited.",
               stats.stalled, {{"pool", pool}});
  }
  for (const auto& [cache, stats] :
       {std::pair{"store", now.store}, {"plan", plans}, {"packed", packed}}) {
    page.Count("convserve_cache_hits_total", "Look-ups that found their entry.", stats.hits,
               {{"cache", cache}});
    page.Count("convserve_cache_misses_total", "Look-ups that did not.", stats.misses,
               {{"cache", cache}});
  }
  page.Count("convserve_replayed_batches_total", "Batches that ran as one CUDA graph.",
             replayed_batches);
  for (size_t kind = 0; kind < kFallbackNames.size(); ++kind) {
    page.Count("convserve_fallbacks_total", "Times that the GPU took a slower way to an answer.",
               device.backend().fallbacks().count(static_cast<Fallback>(kind)),
               {{"kind", std::string(kFallbackNames[kind])}});
  }
  page.Gauge("convserve_tuning_waiting_layers", "Layers whose engines are yet to be timed.",
             tuning.waiting);
  for (const auto& [result, count] :
       {std::pair{"kept", tuning.kept}, {"improved", tuning.improved}}) {
    page.Count("convserve_tuned_layers_total", "Layers whose engines have been timed.", count,
               {{"result", result}});
  }
  page.Count("convserve_tuning_seconds_total", "Idle time spent on timing engines.",
             Seconds(tuning.spent));
  AddModels(now.models, page);
  return page.registry.Collect();
}

}  // namespace

struct Metrics::State {
  prometheus::Registry registry;
  std::vector<Series> methods;
};

Metrics::Metrics(const std::vector<std::string>& ops) : state_(std::make_unique<State>()) {
  for (const std::string& op : ops) {
    state_->methods.push_back(Register(state_->registry, op));
  }
}

Metrics::~Metrics() = default;

std::string Metrics::Text(const Device& device, const Readings& now) const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(state_->registry.Collect()) +
         serializer.Serialize(Collect(device, now));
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
