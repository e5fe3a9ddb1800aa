// Any bytes, sent to any method, are refused as bad input or are computed and answered.

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/logging.h>

#include <vector>

#include "kernels/cpu/backend.h"
#include "kernels/runtime/host.h"
#include "kernels/runtime/runner.h"
#include "kernels/tensor/error.h"
#include "server/wire/growth.h"
#include "tests/fuzz/request_input.h"

namespace convserve {
namespace {

using google::protobuf::io::ArrayInputStream;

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

void Answer(const wire::Method& method, const char* data, int size) {
  ArrayInputStream scanned(data, size);
  wire::CheckGrowth(method, scanned, wire::kMostGrowth * size);

  ArrayInputStream parsed(data, size);
  TensorStore store(1 << 20);
  const std::shared_ptr<const Models> models = LoadedModels();
  wire::Subject subject;
  wire::Resources resources{store, *models, subject, kLargestComputed, true};
  const wire::Decoded decoded = method.decode(parsed, resources);
  if (!decoded) throw Error(ErrorCode::kInternal, "it was allowed to compile, and did not");
  const wire::Work& work = *decoded;
  if (work.reply_bytes > kLargestComputed || !work.fills.empty()) return;
  std::vector<Buffer> outputs;
  if (work.graph) Compute(work, outputs);
  work.Finish(outputs, {});
}

}  // namespace
}  // namespace convserve

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using convserve::ErrorCode;
  google::protobuf::SetLogHandler(nullptr);
  const auto [method, bytes] = convserve::testing::SplitInput(data, size);
  try {
    if (method != nullptr) convserve::Answer(*method, bytes.data(), std::ssize(bytes));
  } catch (const convserve::Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument && error.code() != ErrorCode::kNotFound) throw;
  }
  return 0;
}
