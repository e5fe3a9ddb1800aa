#pragma once

#include <string>

#include "kernels/cpu/threads.h"
#include "kernels/ops/geometry.h"
#include "kernels/ops/signature.h"
#include "kernels/runtime/step.h"

namespace convserve::cpu {

std::string OneDnnVersion();

// Whether this CPU multiplies bfloat16 itself.
bool OneDnnHasBFloat16();

// Adds oneDNN's convolution, with bias, from `input` to the float32 `output`. The input is float32,
// or bfloat16 if the CPU has that. `constants` are the weight and the optional bias, of any float
// dtype. No side of the padding may be as wide as the kernel's span.
void AddOneDnnConvolution(StepChain& chain, const TensorType& input, Operands constants,
                          const TensorType& output, const Geometry& geometry, Threads threads);

}  // namespace convserve::cpu
