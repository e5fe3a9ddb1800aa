#include "server/process/check.h"

#include "server/process/device.h"
#include "server/process/self_check.h"

namespace convserve {

void Prepare(Core& core) {
  for (size_t worker = 0; worker < core.engine.workers(); ++worker) {
    core.engine.Borrow(worker, SelfCheck);
  }
  core.repository.Start();
  if (const auto failure = core.engine.failure()) throw Error(*failure);
}

bool CheckModels(const Config& config, const Log& log) {
  Core core(config, log, OpenDevice(config, log));
  Prepare(core);
  const std::shared_ptr<const Models> models = core.repository.snapshot();
  int64_t good = 0;
  for (const auto& [name, entry] : models->entries) {
    for (const auto& [number, version] : entry->versions) {
      fmt::print("ok       {}, version {}\n", Printable(name), number);
      ++good;
    }
    for (const auto& [version, error] : entry->refusals) {
      fmt::print("refused  {}{}: {}\n", Printable(name),
                 version.empty() ? "" : ", version " + version, Printable(error));
    }
  }
  fmt::print("{} ok and {} refused, on {}\n", good, models->refused(), core.device().name);
  return good > 0 && models->refused() == 0;
}

}  // namespace convserve
