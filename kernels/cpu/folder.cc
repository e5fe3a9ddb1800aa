#include "kernels/cpu/folder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cpu/backend.h"
#include "kernels/runtime/runner.h"
#include "kernels/tensor/error.h"

namespace convserve::cpu {
namespace {

std::string Compute(const Op& op, std::span<const Value> values, const Signature& signature,
                    int64_t limit) {
  std::string bytes(signature.output.bytes(), '\0');
  if (bytes.empty()) return bytes;
  GraphBuilder builder;
  std::vector<ValueId> operands;
  std::vector<const std::byte*> inputs;
  for (const Value& value : values) {
    if (value.type.elements() == 0) Refuse("a constant is empty: {}", ToString(value.type));
    const bool varies = operands.size() < signature.varying_operands;
    operands.push_back(varies ? builder.AddInput(value.type) : builder.AddValue(value));
    if (varies) inputs.push_back(value.view().data);
  }
  const ValueId result = builder.AddNode(op, std::move(operands));
  const auto graph = std::move(builder).Build({result});
  auto* output = reinterpret_cast<std::byte*>(bytes.data());
  const Piece piece{inputs, {&output, 1}, 0, graph->rows()};
  Runner(MakeBackend(1), {limit, limit}).Run(*graph, {&piece, 1});
  return bytes;
}

}  // namespace

Folder MakeFolder(int64_t bytes) {
  return [bytes, made = int64_t{0}, work = 0.0](const Op& op, std::span<const Value> operands,
                                                const Signature& signature) mutable {
    made += signature.output.bytes();
    work += signature.multiply_adds;
    // A small result can still take a pass over a large operand.
    for (const Value& operand : operands) work += static_cast<double>(operand.type.elements());
    const double most_work = std::max<double>(1e9, bytes);
    if (made > bytes || work > most_work) {
      Refuse(
          "nodes that read only constants need {} and {:.3g} multiply-adds; the limits are {} and "
          "{:.0g}, set by --memory-limit. Send their data as an input",
          BytesToString(made), work, BytesToString(bytes), most_work);
    }
    return MakeConstant(signature.output, Compute(op, operands, signature, bytes));
  };
}

}  // namespace convserve::cpu
