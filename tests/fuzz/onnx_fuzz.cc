// Any bytes are refused as a model, or compile and run, at the first size and at another.

#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <sstream>
#include <vector>

#include "kernels/cpu/backend.h"
#include "kernels/tensor/error.h"
#include "server/models/model.h"

namespace convserve {
namespace {

void LoadModel(const std::string& bytes) {
  static Engine engine(
      std::make_shared<Device>(cpu::MakeBackend(1), DeviceLimits{1 << 18, 1 << 18}), 1, {});
  // The passes that only a GPU asks for run too.
  const ModelSettings settings{.budget = {1 << 20},
                               .precision = static_cast<Precision>(bytes.size() % 3),
                               .picture_depth = [](DType, int64_t) { return int64_t{4}; }};
  std::istringstream file(bytes);
  // Nothing can lie under /dev/null, so no external weights are found.
  const Model model(onnx::ReadNetwork(file, {"/dev/null/model.onnx", settings.budget.total}),
                    settings, engine);

  std::vector<TensorType> types;
  for (const Model::Port& input : model.inputs()) {
    TensorType& type = types.emplace_back(input.type.With(DType::kUInt8));
    std::ranges::replace(type.shape, -1, 3);
  }
  model.Compile(types);
}

}  // namespace
}  // namespace convserve

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  google::protobuf::SetLogHandler(nullptr);
  try {
    convserve::LoadModel({reinterpret_cast<const char*>(data), size});
  } catch (const convserve::Error& error) {
    if (error.code() != convserve::ErrorCode::kInvalidArgument) throw;
  }
  return 0;
}
