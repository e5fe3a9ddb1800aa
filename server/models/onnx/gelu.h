#pragma once

// Before opset 20, exporters spell GELU as x * (1 + erf(x / sqrt 2)) / 2, with the factors in any
// order. We have no erf, so it is followed through the nodes after it until GELU is complete.

#include <optional>

#include "server/models/onnx/context.h"

namespace convserve::onnx {

Symbol BeginGelu(Context& context);

// The result of an arithmetic node that takes GELU a step further, or nothing for any other.
std::optional<Symbol> ContinueGelu(Context& context, BinaryKind kind);

// Remembers `result` if it is one of its operands times a number.
void NoteMultiple(Context& context, BinaryKind kind, ValueId a, ValueId b, ValueId result);

}  // namespace convserve::onnx
