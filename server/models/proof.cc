#include "server/models/proof.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "kernels/graph/lowering.h"
#include "kernels/graph/rewriter.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

// Of an output's largest value. docs/gpu.md has what pretrained networks need.
constexpr double kExactBound = 1e-3;
constexpr double kRoughBound = 2e-2;
constexpr double kQuantizedBound = 5e-2;
// An answer may also be this many times as far off as rounding its input moves the CPU's own.
constexpr double kNoiseFactor = 4;
constexpr double kFloat32Rounding = 0x1p-22;
// The search for a node looks at this many bytes of results at a time.
constexpr int64_t kSearchedBytes = 32 << 20;

bool IsQuantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto* op = std::get_if<Elementwise>(&node.op);
    return IsAnyOf<QuantizedConv2d, Table>(node.op) ||
           (op != nullptr && op->kind == ElementwiseKind::kQuantize);
  });
}

// For each value, whether a near tie may change it by any amount: an index, the outcome of
// comparing floats, and whatever is computed from those.
std::vector<bool> Fickle(const Graph& graph) {
  std::vector<bool> fickle(graph.values.size());
  for (const Node& node : graph.nodes) {
    const DType from = graph.values[node.operands[0]].type.dtype;
    const DType to = graph.values[node.output].type.dtype;
    const bool searches = IsAnyOf<Reduce, TopK>(node.op) && to == DType::kInt64 && from != to;
    fickle[node.output] =
        searches || (IsReal(from) && to == DType::kBool) ||
        std::ranges::any_of(node.operands, [&](ValueId operand) { return fickle[operand]; });
  }
  return fickle;
}

double RoundingOf(const Graph& graph, Precision precision) {
  if (IsQuantized(graph)) return 0x1p-7;
  double rounding = precision == Precision::kExact ? kFloat32Rounding : 0x1p-10;
  for (const Value& value : graph.values) {
    if (value.type.dtype == DType::kBFloat16) return 0x1p-7;
    if (value.type.dtype == DType::kFloat16) rounding = 0x1p-10;
  }
  return rounding;
}

std::vector<double> NumbersOf(const Graph& graph, const Sample::Outputs& outputs, size_t index) {
  return ToNumbers({Sample::TypeOf(graph, graph.outputs[index]),
                    reinterpret_cast<const std::byte*>(outputs[index].data())});
}

// The largest difference. NaN and the infinities match only themselves.
double Distance(const std::vector<double>& a, const std::vector<double>& b) {
  double distance = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (!std::isfinite(a[i] - b[i])) return std::numeric_limits<double>::infinity();
    distance = std::max(distance, std::abs(a[i] - b[i]));
  }
  return distance;
}

// The part of a graph that computes some of its values, which are its outputs, and contiguous.
GraphPointer Exposing(Graph graph, std::vector<ValueId> values) {
  struct Contiguous final : Rewriter {
    using Rewriter::Rewriter;
    ValueId AddOutput(ValueId value) override {
      return InFormat(builder, Renamed(value), Format::kContiguous);
    }
  };
  graph.outputs = std::move(values);
  return Contiguous(graph).Run();
}

// The last value that each of the file's nodes computes.
std::map<const std::string*, ValueId> ByLabel(const Graph& graph) {
  std::map<const std::string*, ValueId> values;
  for (const Node& node : graph.nodes) {
    if (const auto& label = graph.values[node.output].label) values[label.get()] = node.output;
  }
  return values;
}

}  // namespace

Proof::Proof(const GraphPointer& exact, Precision precision, Runner& cpu)
    : cpu_(cpu),
      quantized_(IsQuantized(*exact)),
      rounding_(RoundingOf(*exact, precision)),
      expected_(Expect(exact)) {}

Proof::Expected Proof::Expect(const GraphPointer& graph) {
  Expected expected{graph, std::move(Sample(*graph).Run(cpu_, *graph).front())};
  const double bound = quantized_                     ? kQuantizedBound
                       : rounding_ > kFloat32Rounding ? kRoughBound
                                                      : kExactBound;
  expected.fickle = Fickle(*graph);
  for (size_t i = 0; i < graph->outputs.size(); ++i) {
    double largest = 0;
    for (const double number : NumbersOf(*graph, expected.outputs, i)) {
      if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
    }
    // A float that is all but whole may be cut to either integer.
    const double least = IsFloat(graph->values[graph->outputs[i]].type.dtype) ? 0 : 1;
    expected.largest.push_back(largest);
    expected.allowed.push_back(std::max(bound * largest, least));
  }
  return expected;
}

// Some good models magnify rounding past any fixed bound: deep ones in bfloat16, or a softmax of
// large scores. How much shows when the CPU runs a sample that differs only as rounding would.
void Proof::AllowForRounding(Expected& expected) {
  const Graph& graph = *expected.graph;
  const Sample::Outputs nudged = std::move(Sample(graph, rounding_).Run(cpu_, graph).front());
  for (size_t i = 0; i < nudged.size(); ++i) {
    const double noise =
        Distance(NumbersOf(graph, nudged, i), NumbersOf(graph, expected.outputs, i));
    if (std::isfinite(noise))
      expected.allowed[i] = std::max(expected.allowed[i], kNoiseFactor * noise);
  }
}

std::optional<Proof::Difference> Proof::Compare(Expected& expected, const Graph& graph,
                                                const std::vector<Sample::Outputs>& answers) {
  for (size_t i = 0; i < expected.outputs.size(); ++i) {
    if (expected.fickle[expected.graph->outputs[i]]) continue;
    const std::vector<double> wanted = NumbersOf(*expected.graph, expected.outputs, i);
    for (const Sample::Outputs& answer : answers) {
      const double distance = Distance(NumbersOf(graph, answer, i), wanted);
      if (distance > expected.allowed[i] && !std::exchange(expected.widened, true)) {
        AllowForRounding(expected);
      }
      if (distance > 0) expected.worst = std::max(expected.worst, distance / expected.largest[i]);
      if (distance <= expected.allowed[i]) continue;
      return Difference{i, fmt::format("is off by {:.3g}, where its largest value is {:.3g} and "
                                       "{:.3g} is allowed",
                                       distance, expected.largest[i], expected.allowed[i])};
    }
  }
  return std::nullopt;
}

std::optional<std::string> Proof::FindNode(Runner& runner, const Graph& graph, int64_t copies) {
  const Graph& exact = *expected_.graph;
  const auto here = ByLabel(graph);
  const auto there = ByLabel(exact);
  std::vector<ValueId> ours;
  std::vector<ValueId> theirs;
  int64_t bytes = 0;
  for (const Node& node : exact.nodes) {
    const Value& value = exact.values[node.output];
    const auto twin = here.find(value.label.get());
    if (twin != here.end() && there.at(twin->first) == node.output &&
        graph.values[twin->second].type.shape == value.type.shape) {
      ours.push_back(twin->second);
      theirs.push_back(node.output);
      bytes += copies * Sample::TypeOf(exact, node.output).bytes();
    }
    if (ours.empty() || (bytes < kSearchedBytes && &node != &exact.nodes.back())) continue;

    const GraphPointer part = Exposing(graph, ours);
    Expected expected = Expect(Exposing(exact, theirs));
    if (part->reach != expected.graph->reach) break;  // Their samples would differ.
    const int64_t batch = part->reach == Reach::kSample ? copies : 1;
    if (const auto found = Compare(expected, *part, Sample(*part).Run(runner, *part, batch))) {
      return fmt::format("{}, which {}", *exact.values[theirs[found->output]].label, found->text);
    }
    ours.clear();
    theirs.clear();
    bytes = 0;
  }
  return std::nullopt;
}

void Proof::Check(Runner& runner, const Graph& graph, const std::vector<Sample::Outputs>& answers) {
  const std::optional<Difference> difference = Compare(expected_, graph, answers);
  if (!difference) return;
  std::string node;
  try {
    const std::optional<std::string> found = FindNode(runner, graph, std::ssize(answers));
    node = found ? "The first node that differs is " + *found : "A search found no node at fault";
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kDeviceLost) throw;
    node = fmt::format("The search for the node at fault failed: {}", error.what());
  }
  Refuse(
      "its answers on {} differ from the CPU's, for a seeded sample in a batch of {}: output {} "
      "{}. {}. Try another --precision, or serve it unchecked with --gpu-model-check off",
      runner.device().info().name, answers.size(), difference->output, difference->text, node);
}

}  // namespace convserve
