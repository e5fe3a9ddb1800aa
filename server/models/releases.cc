#include "server/models/releases.h"

#include <algorithm>
#include <utility>

#include "kernels/tensor/error.h"
#include "server/models/paths.h"

namespace convserve {

namespace fs = std::filesystem;

// Works out a model's next entry. It changes nothing in use.
class Releases::Pass {
 public:
  Pass(const Releases& before, const Context& context, const Place& place, bool retry)
      : before_(before), context_(context), place_(place), retry_(retry), reader_(context.root) {
    if (before.entry_) entry.meter = before.entry_->meter;
  }

  void Run(const std::string& name) {
    try {
      if (AsText(name) != name) Refuse("the file's name is not UTF-8");
      ReadTheConfig();
      layout_ = LayOut(place_, config_.default_model_filename());
      if (layout_.files.empty())
        Refuse("{}", Missing(*place_.folder, "its folder holds no version"));
      LoadVersions();
    } catch (...) {
      entry.refusals.push_back({"", AsText(CurrentError().what())});
    }
    // A release that fails changes nothing but a status.
    if ((entry.versions.empty() || lacks_a_pin_) && before_.entry_) {
      entry.versions.insert(before_.entry_->versions.begin(), before_.entry_->versions.end());
      attempts.insert(before_.attempts_.begin(), before_.attempts_.end());
    }
  }

  Stamps read() const {
    Stamps all = read_;
    all.insert(reader_.stamps().begin(), reader_.stamps().end());
    return all;
  }

  ModelEntry entry;
  Attempts attempts;
  bool foreign = false;

 private:
  void ReadTheConfig() {
    if (!place_.folder) return;
    foreign = !MayBeOnnx(place_);
    config_ = ReadConfig(*place_.folder / "config.pbtxt", reader_);
    if (const std::string backend = ForeignBackend(config_); !backend.empty()) {
      foreign = true;
      Refuse("config.pbtxt is for {}; we serve ONNX models alone", backend);
    }
    if (!config_.backend().empty() || !config_.platform().empty()) foreign = false;
    CheckConfig(config_);
  }

  // Why `folder` has no model for us.
  std::string Missing(const fs::path& folder, const std::string& otherwise) const {
    const std::string_view format = ForeignFormat(place_, folder);
    if (format.empty()) return otherwise;
    return fmt::format("{} holds a {} model; export it to ONNX", reader_.Shown(folder), format);
  }

  void LoadVersions() {
    const auto& policy = config_.version_policy();
    std::set<int64_t, std::greater<>> numbers(policy.specific().versions().begin(),
                                              policy.specific().versions().end());
    if (!policy.has_specific()) {
      for (const auto& [number, file] : layout_.files) numbers.insert(number);
    }
    const size_t wanted = policy.has_all() || policy.has_specific()
                              ? numbers.size()
                              : std::max(policy.latest().num_versions(), 1U);
    for (const int64_t number : numbers) {
      if (entry.versions.size() < wanted) Load(number);
      if (policy.has_specific() && !entry.versions.contains(number)) lacks_a_pin_ = true;
    }
    for (const auto& [folder, reason] : layout_.skipped)
      entry.refusals.push_back({AsText(folder), reason});
  }

  void Load(int64_t number) {
    const std::string version = std::to_string(number);
    const auto file = layout_.files.find(number);
    if (file == layout_.files.end()) {
      entry.refusals.push_back(
          {version, "config.pbtxt pins version " + version + ", which has no folder"});
      return;
    }
    // Tools that mirror a folder leave an empty one where a version was removed.
    const bool emptied = !HasFiles(place_, file->second.parent_path());
    std::shared_ptr<const ModelVersion> served;
    if (before_.entry_ && before_.entry_->versions.contains(number) && !emptied) {
      served = before_.entry_->versions.at(number);
    }
    // A config and labels that came with a refused version are not meant for this one.
    const bool keeps_its_own = served && newer_refused_;
    const auto last = before_.attempts_.find(number);
    bool stands = last != before_.attempts_.end() && last->second.file == file->second;
    if (stands) {
      const auto& [path, read, error, inherited] = last->second;
      stands = (keeps_its_own ? !ItsFilesChanged(last->second) : !inherited && Current(read)) &&
               (error.empty() ? served != nullptr : !retry_);
    }
    Attempt& attempt = attempts[number];
    attempt =
        stands ? last->second
               : Try({number, file->second, layout_.folder, keeps_its_own ? served->given : config_,
                      keeps_its_own ? served.get() : nullptr},
                     served);
    if (served) entry.versions[number] = served;
    if (attempt.error.empty()) return;
    entry.refusals.push_back({version, attempt.error});
    newer_refused_ = newer_refused_ || !emptied;
  }

  // Those that no other version shares.
  static bool ItsFilesChanged(const Attempt& attempt) {
    const fs::path folder = attempt.file.parent_path();
    return std::ranges::any_of(attempt.read, [&](const auto& file) {
      return IsInside(file.first, folder) && StampOf(file.first) != file.second;
    });
  }

  // Replaces `served` if it succeeds.
  Attempt Try(const VersionSource& source, std::shared_ptr<const ModelVersion>& served) {
    Attempt attempt{.file = source.file, .inherited = source.predecessor != nullptr};
    FileReader reader = reader_;
    try {
      ModelVersion loaded = LoadVersion(source, context_.settings, context_.engine, reader);
      if (!Current(reader.stamps())) Refuse("its files changed while they were read");
      loaded.meter = served ? served->meter : std::make_shared<ModelMeter>();
      served = std::make_shared<const ModelVersion>(std::move(loaded));
    } catch (...) {
      attempt.error = CurrentError().what();
      if (StampOf(source.file) == Stamp{}) {
        attempt.error =
            Missing(source.file.parent_path(),
                    attempt.error + ". The config's default_model_filename can give another name");
      }
      attempt.error = AsText(attempt.error);
    }
    attempt.read = reader.stamps();
    read_.insert(attempt.read.begin(), attempt.read.end());
    return attempt;
  }

  const Releases& before_;
  const Context& context_;
  const Place& place_;
  const bool retry_;
  FileReader reader_;  // of the config
  ModelConfig config_;
  Layout layout_;
  Stamps read_;  // by the versions that were tried
  bool newer_refused_ = false;
  bool lacks_a_pin_ = false;
};

Stamps Releases::StampsOf(const Place* place) const {
  if (place == nullptr) return {};
  Stamps stamps = place->contents;
  stamps[""] = {};  // An empty place differs from none.
  for (const fs::path& file : read_) {
    if (stamps.contains(file)) continue;
    if (const Stamp stamp = StampOf(file); stamp != Stamp{}) stamps[file] = stamp;
  }
  return stamps;
}

bool Releases::Look(const Context& context, const std::string& name, const Place* place,
                    bool patient) {
  const Stamps now = StampsOf(place);
  const bool settled = std::exchange(seen_, now) == now;
  if (patient && (!settled || acted_on_ == now)) return false;
  if (place == nullptr) {
    *this = {};
    return true;
  }

  Pass pass(*this, context, *place, !patient);
  pass.Run(name);
  const Stamps read = pass.read();
  bool surprised = false;  // by a file that the two looks did not see
  for (const auto& [file, stamp] : read) {
    read_.insert(file);
    surprised = surprised || (stamp != Stamp{} && !now.contains(file));
  }
  const auto unchanged = [](const auto& file) {
    return file.second == Stamp{} || StampOf(file.first) == file.second;
  };
  if (patient && (surprised || !Current(read) || !std::ranges::all_of(now, unchanged)))
    return false;

  attempts_ = std::move(pass.attempts);
  read_.clear();
  acted_on_ = now;
  for (const auto& [number, attempt] : attempts_) {
    for (const auto& [file, stamp] : attempt.read) read_.insert(file);
  }
  foreign_ = pass.foreign;
  entry_ = std::make_shared<const ModelEntry>(std::move(pass.entry));
  return true;
}

}  // namespace convserve
