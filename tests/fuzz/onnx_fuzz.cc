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

void Load(const std::string& bytes) {
  static Runner runner(cpu::MakeBackend(1), {1 << 18, 1 << 18});
  std::istringstream file(bytes);
  // Nothing can lie under /dev/null, so no external weights are found.
  const Model model(file, "/dev/null/model.onnx", Budget{1 << 20});
  model.Warm(runner);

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
    convserve::Load({reinterpret_cast<const char*>(data), size});
  } catch (const convserve::Error& error) {
    if (error.code() != convserve::ErrorCode::kInvalidArgument) throw;
  }
  return 0;
}
