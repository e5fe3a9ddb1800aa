#include "server/models/repository.h"

#include <algorithm>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

namespace fs = std::filesystem;
using enum Log::Level;

constexpr Duration kRetirementCheck = std::chrono::milliseconds(20);

// Links stay unresolved, since a deployment may move them. No separator is left at the end.
fs::path Rooted(const fs::path& folder) {
  return folder.empty() ? folder : (fs::absolute(folder) / "").parent_path();
}

const Place* PlaceOf(const std::map<std::string, Place>& places, const std::string& name) {
  const auto found = places.find(name);
  return found != places.end() ? &found->second : nullptr;
}

}  // namespace

Repository::Repository(RepositoryOptions options, const ModelSettings& settings, Engine& engine,
                       const Log& log)
    : options_(std::move(options)),
      context_{Rooted(options_.folder), settings, engine},
      log_(log),
      next_{context_.root},
      snapshot_(std::make_shared<Models>(next_)) {}

Repository::~Repository() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void Repository::Start() {
  if (context_.root.empty()) return;
  const std::map<std::string, Place> places = Survey(context_.root);
  if (places.empty()) log_.Write(kWarning, warning_ = "--models holds no model");
  for (const auto& [name, place] : places) {
    if (!Wanted(name)) continue;
    Look(name, &place, false);
    const Releases& releases = releases_.at(name);
    if (releases.entry()->versions.empty() && !releases.foreign()) unmended_.insert(AsText(name));
  }
  for (const std::string& name : options_.only) {
    if (places.contains(name)) continue;
    Look(name, nullptr, false);
    unmended_.insert(AsText(name));
  }
  if (!unmended_.empty()) {
    log_.Write(kError, "the server is not ready until each of these serves, or is removed",
               {{"models", fmt::format("{}", fmt::join(unmended_, ", "))}});
  }
  Publish();
  thread_ = std::jthread([this] { Work(); });
}

std::shared_ptr<const Models> Repository::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
}

void Repository::Refresh() {
  const std::lock_guard lock(mutex_);
  refresh_ = true;
  changed_.notify_all();
}

void Repository::Submit(Order order) {
  const std::lock_guard lock(mutex_);
  if (orders_.size() >= Budget::kWaitingCalls) {
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("the server is overloaded: {} loads and unloads wait", orders_.size()));
  }
  orders_.push_back(std::move(order));
  changed_.notify_all();
}

void Repository::Work() {
  const auto next_poll = [&] {
    return options_.poll > Duration{} ? Clock::now() + options_.poll : Time::max();
  };
  for (Time poll = next_poll(); !stopping_; FreeRetired()) {
    std::unique_lock lock(mutex_);
    const Time until = retired_.empty() ? poll : std::min(poll, Clock::now() + kRetirementCheck);
    changed_.wait_until(lock, until, [&] { return stopping_ || refresh_ || !orders_.empty(); });
    const bool refresh = std::exchange(refresh_, false);
    const std::deque<Order> orders = std::exchange(orders_, {});
    lock.unlock();

    for (const Order& order : orders) {
      std::optional<Error> error;
      try {
        Carry(order);
      } catch (...) {
        error = CurrentError();
      }
      order.done(error);
    }
    if (refresh || Clock::now() >= poll) {
      LookAtAll(!refresh);
      if (refresh) log_.Write(kInfo, "finished looking at --models");
      // From the end, so that two looks are never closer than the period.
      poll = next_poll();
    }
  }
}

void Repository::LookAtAll(bool patient) {
  std::map<std::string, Place> places;
  std::string warning;
  try {
    places = Survey(context_.root);
    if (places.empty()) warning = "--models holds no model";
  } catch (...) {
    warning = CurrentError().what();
  }
  if (std::exchange(warning_, warning) != warning && !warning.empty()) {
    log_.Write(kWarning, warning + ", so what is served stays");
  }
  if (places.empty()) return;  // That is how a volume looks while it is not mounted.

  std::set<std::string> names;
  for (const auto& [name, place] : places) names.insert(name);
  for (const auto& [name, releases] : releases_) names.insert(name);
  for (const std::string& name : names) {
    if (stopping_ || !Wanted(name) || !Look(name, PlaceOf(places, name), patient)) continue;
    Publish();
    FreeRetired();
  }
}

void Repository::Carry(const Order& order) {
  const std::string& name = order.name;
  const auto absent = [&] {
    return Error(ErrorCode::kNotFound, fmt::format("--models holds no model {}", Quoted(name)));
  };
  if (order.kind == Order::Kind::kUnload) {
    if (!next_.entries.contains(name) && !Survey(context_.root).contains(name)) throw absent();
    ordered_[name] = false;
    releases_.erase(name);
    Replace(name, nullptr);
    return Publish();
  }
  const std::map<std::string, Place> places = Survey(context_.root);
  if (!places.contains(name)) throw absent();
  ordered_[name] = true;
  Look(name, &places.at(name), false);
  Publish();
  if (const auto& refusals = releases_.at(name).entry()->refusals; !refusals.empty()) {
    const auto& [version, error] = refusals.front();
    Refuse("{}model {} could not be loaded: {}",
           version.empty() ? "" : "version " + version + " of ", Quoted(name), error);
  }
}

bool Repository::Look(const std::string& name, const Place* place, bool patient) {
  Releases& releases = releases_[name];
  if (!releases.Look(context_, name, place, patient)) return false;
  std::shared_ptr<const ModelEntry> entry = releases.entry();
  if (!entry) releases_.erase(name);
  if (!entry && options_.only.contains(name)) {
    entry = std::make_shared<ModelEntry>(
        ModelEntry{.refusals = {{"", "--load-model names it, but it is not in --models"}}});
  }
  Replace(AsText(name), entry);
  return true;
}

void Repository::Replace(const std::string& name, const std::shared_ptr<const ModelEntry>& entry) {
  const ModelEntry none;
  const auto found = next_.entries.find(name);
  const ModelEntry& before = found != next_.entries.end() ? *found->second : none;
  const ModelEntry& after = entry ? *entry : none;
  for (const auto& [number, version] : before.versions) {
    const auto kept = after.versions.find(number);
    if (kept == after.versions.end() || kept->second != version) retired_.push_back(version);
  }
  if (!entry || !entry->versions.empty()) unmended_.erase(name);
  changes_.push_back({name, before, after});
  if (entry) next_.entries[name] = entry;
  if (!entry) next_.entries.erase(name);
}

// The log follows the swap, so that whoever reads of a version can call it.
void Repository::Publish() {
  next_.ready = unmended_.empty();
  {
    auto published = std::make_shared<const Models>(next_);
    const std::lock_guard lock(mutex_);
    snapshot_.swap(published);
  }
  for (const ModelChange& change : std::exchange(changes_, {})) Report(change, log_);
  const int64_t packed = next_.packed_bytes();
  if (std::exchange(packed_bytes_, packed) < packed) {
    WarnIfCrowded(packed, context_.engine.device(), context_.settings.budget, log_);
  }
}

void Repository::FreeRetired() {
  const auto unused = [](const auto& version) { return version.use_count() == 1; };
  if (std::erase_if(retired_, unused) > 0) options_.freed();
}

bool Repository::Wanted(const std::string& name) const {
  const auto order = ordered_.find(name);
  if (order != ordered_.end()) return order->second;
  return options_.only.empty() || options_.only.contains(name);
}

}  // namespace convserve
