#include "tests/fuzz/answer.h"

#include <google/protobuf/stubs/logging.h>

#include <vector>

#include "kernels/cpu/backend.h"
#include "kernels/runtime/host.h"
#include "kernels/runtime/runner.h"

namespace convserve::testing {
namespace {

constexpr int64_t kLargestComputed = 16 << 10;

void Compute(const wire::Work& work, std::vector<Buffer>& outputs) {
  static Runner runner(cpu::MakeBackend(1), {1 << 20, 1 << 20});
  std::vector<const std::byte*> from;
  std::vector<std::byte*> to;
  from.reserve(work.inputs.size());
  for (const auto& input : work.inputs) {
    from.push_back(reinterpret_cast<const std::byte*>(input->data()));
  }
  for (const ValueId output : work.graph->outputs) {
    to.push_back(
        outputs.emplace_back(AllocateHost(work.graph->RowBytes(output) * work.rows)).get());
  }
  const Piece piece{from, to, 0, work.rows};
  if (work.rows > 0) runner.Run(*work.graph, {&piece, 1});
}

std::shared_ptr<const Models> LoadedModels() {
  static const Log log(false, "error");
  static Engine engine(
      std::make_shared<Device>(cpu::MakeBackend(1), DeviceLimits{1 << 20, 1 << 20}), 1, {});
  static Repository repository({CONVSERVE_MODELS}, {.budget = {1 << 20}}, engine, log);
  if (repository.snapshot()->entries.empty()) repository.Start();
  return repository.snapshot();
}

}  // namespace

void Answer(const std::function<wire::Decoded(wire::Resources&)>& decode) try {
  google::protobuf::SetLogHandler(nullptr);
  TensorStore store(1 << 20);
  const std::shared_ptr<const Models> models = LoadedModels();
  wire::Subject subject;
  wire::Resources resources{store, *models, subject, kLargestComputed, true};
  const wire::Decoded decoded = decode(resources);
  if (!decoded) throw Error(ErrorCode::kInternal, "it was allowed to compile, and did not");
  const wire::Work& work = *decoded;
  if (work.reply_bytes > kLargestComputed || !work.fills.empty()) return;
  std::vector<Buffer> outputs;
  if (work.graph) Compute(work, outputs);
  work.Finish(outputs, {});
} catch (const Error& error) {
  if (error.code() == ErrorCode::kInternal) throw;
}

}  // namespace convserve::testing
