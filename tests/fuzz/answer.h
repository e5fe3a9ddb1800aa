#pragma once

#include <functional>

#include "server/wire/work.h"

namespace convserve::testing {

// Decodes a request beside the models in tests/fuzz/onnx, and computes and encodes it if it is
// small. Only a fault of ours is thrown.
void Answer(const std::function<wire::Decoded(wire::Resources&)>& decode);

}  // namespace convserve::testing
