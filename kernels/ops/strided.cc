#include "kernels/ops/strided.h"

#include <algorithm>
#include <numeric>

#include "kernels/ops/broadcast.h"
#include "kernels/tensor/error.h"

namespace convserve {

int64_t Strided::First(const TensorType& input) const {
  const Shape strides = StridesOf(input);
  return std::inner_product(starts.begin(), starts.end(), strides.begin(), int64_t{0});
}

Loops Strided::Walk(const TensorType& input, const TensorType& output) const {
  const Shape own = StridesOf(input);
  Shape strides;
  for (const Run& run : runs)
    strides.push_back(run.source == kNone ? 0 : own[run.source] * run.step);
  return LoopsOver(output, {&strides, 1});
}

Signature Strided::Infer(Operands operands) const {
  CheckOperandCount("a strided copy", operands, 1, 1);
  const TensorType& input = operands[0];
  TensorType output{input.dtype, {}, format};
  bool fits = starts.size() == input.shape.size();
  Shape ends = starts;
  for (const auto& [source, size, step] : runs) {
    if (source != kNone) CheckAxis(source, input);
    const int64_t length = source != kNone && size == kWhole ? input.shape[source] : size;
    output.shape.push_back(length);
    if (source == kNone || !fits) continue;
    fits = std::abs(step) <= input.shape[source] && length <= input.shape[source];
    if (fits)
      ends[source] += CheckedProduct("a run", length - 1, std::abs(step)) * (step < 0 ? -1 : 1);
  }
  for (size_t axis = 0; fits && axis < starts.size(); ++axis) {
    fits = std::min(starts[axis], ends[axis]) >= 0 &&
           std::max(starts[axis], ends[axis]) < input.shape[axis];
  }
  if (!fits)
    Refuse("{} from {} on leaves {}", ToString(output.shape), ToString(starts), ToString(input));
  CheckFormat(format, output.shape);
  const bool samples = !runs.empty() && runs[0] == Run{0};
  return {.output = output, .reach = samples ? Reach::kSample : Reach::kWholeBatch};
}

void Strided::AddTo(Hasher& hasher) const {
  const auto& [its_runs, its_starts, its_format] = *this;
  hasher.Add(its_runs, its_starts, its_format);
}

}  // namespace convserve
