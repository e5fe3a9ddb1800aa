#include "server/scheduler/costs.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace convserve {
namespace {

// Nobody is kept waiting long by a batch of this many seconds.
constexpr double kShort = 0.005;
// Past that, a batch may double only if each row then costs under this share of what it did.
constexpr double kWorthDoubling = 0.88;
// And past this, starting a batch is a small part of its cost on any device.
constexpr double kLong = 0.025;

// The first runs of a size fill caches, so the quickest of this many counts.
constexpr int64_t kFirstRuns = 3;
// A machine's speed drifts, so an older figure does not show that doubling gains.
constexpr Duration kFresh = std::chrono::seconds(2);

int ClassOf(int64_t rows) { return std::bit_width(static_cast<uint64_t>(rows - 1)); }

}  // namespace

void Costs::Learn(int64_t rows, Duration time, Time now) {
  const double measured = Seconds(time) / rows;
  Size& size = sizes_.try_emplace(ClassOf(rows), Size{measured}).first->second;
  if (++size.runs <= kFirstRuns) {
    size.row_seconds = std::min(size.row_seconds, measured);
  } else {
    size.row_seconds += (measured - size.row_seconds) / (now - size.last_run > kFresh ? 2 : 8);
  }
  size.rows = rows;
  size.last_run = now;
}

double Costs::RowSeconds(int64_t least_rows, int64_t batch_rows) const {
  const auto larger = sizes_.upper_bound(ClassOf(batch_rows));
  if (larger != sizes_.begin() && std::prev(larger)->first >= ClassOf(least_rows)) {
    return std::prev(larger)->second.row_seconds;
  }
  return larger == sizes_.end() ? 0 : larger->second.row_seconds;
}

const Costs::Size* Costs::Known(int64_t rows) const {
  const auto found = sizes_.find(ClassOf(rows));
  return found != sizes_.end() && found->second.runs >= kFirstRuns ? &found->second : nullptr;
}

int64_t Costs::ShortRows(Time now) const {
  const auto too_long = std::ranges::find_if(
      sizes_, [](const auto& size) { return size.second.row_seconds * size.second.rows > kShort; });
  if (too_long == sizes_.end()) return INT64_MAX;
  const auto fitting = static_cast<uint64_t>(kShort / too_long->second.row_seconds);
  for (auto rows = static_cast<int64_t>(std::bit_floor(std::max<uint64_t>(fitting, 1)));;
       rows *= 2) {
    // A size whose cost is in doubt is run, to learn it.
    const Size* size = Known(rows);
    if (size == nullptr || size->row_seconds * rows > kLong) return rows;
    if (size->row_seconds * rows * 2 <= kShort) continue;
    const Size* doubled = Known(rows * 2);
    if (doubled == nullptr) return rows * 2;
    if (now - size->last_run > kFresh) return rows;
    if (doubled->row_seconds > size->row_seconds * kWorthDoubling) return rows;
  }
}

}  // namespace convserve
