#include "server/models/report.h"

#include <algorithm>
#include <cmath>

namespace convserve {
namespace {

using enum Log::Level;

void ReportLoaded(const std::string& name, const ModelVersion& loaded, const Log& log) {
  const Model& model = *loaded.model;
  const auto& [difference, skipped] = model.check();
  log.Write(kInfo, "model loaded",
            {{"model", name},
             {"version", loaded.version},
             {"weights", BytesToString(model.weight_bytes())},
             {"batched", model.batched() ? "true" : "false"},
             {"because", model.unbatched()},
             {"difference_from_cpu", difference ? fmt::format("{:.1e}", *difference) : ""}});
  const auto warn = [&](std::string_view message, const std::string& error) {
    if (error.empty()) return;
    log.Write(kWarning, message, {{"model", name}, {"version", loaded.version}, {"error", error}});
  };
  warn("no guess at the model's open sizes fits, so its first call compiles it, unchecked",
       model.cold());
  warn("the model is served unchecked", skipped);
  warn("the model is served without labels", loaded.unlabelled);
  warn("the model takes tensors, but no pictures", loaded.picture_rules.fault);
}

}  // namespace

void Report(const ModelChange& change, const Log& log) {
  const auto& [name, before, after] = change;
  for (const auto& [number, version] : after.versions) {
    const auto old = before.versions.find(number);
    if (old == before.versions.end() || old->second != version) ReportLoaded(name, *version, log);
  }
  for (const auto& [number, version] : before.versions) {
    if (after.versions.contains(number)) continue;
    log.Write(kInfo, "model unloaded", {{"model", name}, {"version", version->version}});
  }
  for (const ModelEntry::Refusal& refusal : after.refusals) {
    if (std::ranges::count(before.refusals, refusal) > 0) continue;
    log.Write(kError, "model not loaded",
              {{"model", name}, {"version", refusal.version}, {"error", refusal.error}});
  }
}

void WarnIfCrowded(int64_t packed_bytes, const Device& device, const Budget& budget,
                   const Log& log) {
  const int64_t limit = device.limits().packed_bytes;
  if (packed_bytes <= limit) return;
  const double factor = static_cast<double>(packed_bytes) / static_cast<double>(limit);
  const double mebibytes = std::ceil(factor * static_cast<double>(budget.total) / 0x1p20);
  log.Write(kWarning,
            fmt::format("the models' packed weights take {}, but only {} can stay, so calls that "
                        "switch models will be slow. {}",
                        BytesToString(packed_bytes), BytesToString(limit),
                        device.info().shares_host_memory()
                            ? fmt::format("They need --memory-limit {:.0f}MiB", mebibytes)
                            : "Serve fewer on this card, with --load-model"));
}

std::vector<ModelReading> ReadingsOf(const Models& models) {
  std::vector<ModelReading> readings;
  for (const auto& [name, entry] : models.entries) {
    ModelReading& reading = readings.emplace_back(ModelReading{name, entry->meter->totals()});
    reading.refusals = std::ssize(entry->refusals);
    for (const auto& [number, version] : entry->versions) {
      reading.versions.push_back({version->version, version->meter->totals(),
                                  version->model->weight_bytes(), version->model->packed_bytes()});
    }
  }
  return readings;
}

}  // namespace convserve
