#include "server/models/sample.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/tensor/number.h"

namespace convserve {
namespace {

// The numbers repeat after this many: a prime, so that no row or plane repeats another.
constexpr int64_t kPeriod = 65'521;

std::string Seeded(const TensorType& type, double nudge, std::minstd_rand& random) {
  const auto fraction = [&] { return static_cast<double>(random() >> 7) * 0x1p-24; };
  const double lowest = type.dtype == DType::kInt8 ? -128 : 0;
  const double levels = type.dtype == DType::kBool ? 2 : 256;
  std::vector<double> numbers(std::min(kPeriod, type.elements()));
  for (double& number : numbers) {
    number = IsFloat(type.dtype) ? fraction() : std::floor(lowest + levels * fraction());
    number *= fraction() < 0.5 ? 1 - nudge : 1 + nudge;
    // An integer moves by a whole step, and so only now and then.
    if (const double chance = fraction(); !IsFloat(type.dtype)) {
      number = std::clamp(std::floor(number + chance), lowest, lowest + levels - 1);
    }
  }
  const std::string block = NumbersToBytes("a sample", numbers, type.dtype);
  std::string bytes;
  bytes.reserve(type.bytes());
  while (std::ssize(bytes) < type.bytes()) bytes.append(block, 0, type.bytes() - bytes.size());
  return bytes;
}

}  // namespace

Sample::Sample(const Graph& graph, double nudge) {
  std::minstd_rand random(graph.inputs.size());
  for (const ValueId input : graph.inputs) {
    inputs_.push_back(Seeded(TypeOf(graph, input), nudge, random));
  }
}

int64_t Sample::Bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const ValueId value : graph.inputs) bytes += TypeOf(graph, value).bytes();
  for (const ValueId value : graph.outputs) bytes += TypeOf(graph, value).bytes();
  return bytes;
}

std::vector<Sample::Outputs> Sample::Run(Runner& runner, const Graph& graph, int64_t copies) const {
  std::vector<const std::byte*> from(inputs_.size());
  std::ranges::transform(inputs_, from.begin(), [](const std::string& bytes) {
    return reinterpret_cast<const std::byte*>(bytes.data());
  });
  std::vector<Outputs> results(copies, Outputs(graph.outputs.size()));
  std::vector<std::vector<std::byte*>> to(copies);
  std::vector<Piece> pieces(copies);
  for (int64_t copy = 0; copy < copies; ++copy) {
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      results[copy][i].resize(TypeOf(graph, graph.outputs[i]).bytes());
      to[copy].push_back(reinterpret_cast<std::byte*>(results[copy][i].data()));
    }
    pieces[copy] = {from, to[copy], 0, Rows(graph)};
  }
  runner.Run(graph, pieces);
  return results;
}

}  // namespace convserve
