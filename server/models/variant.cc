#include "server/models/variant.h"

#include <optional>
#include <utility>

#include "kernels/cpu/folder.h"
#include "kernels/graph/algebra.h"
#include "kernels/graph/rewriter.h"
#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// Puts a graph behind a conversion of each input from another type.
class Adapter final : public Rewriter {
 public:
  Adapter(const Graph& original, std::span<const TensorType> types, const Scalings& scalings)
      : Rewriter(original), types_(types), scalings_(scalings) {}

 private:
  ValueId AddInput(size_t index, const TensorType& wanted) override {
    ValueId input = builder.AddInput(types_[index]);
    if (const auto found = scalings_.find(index); found != scalings_.end()) {
      input = Scaled(input, found->second);
    }
    if (builder.type(input) == wanted) return input;
    return builder.AddNode(Clone{wanted.dtype, wanted.format}, {input});
  }

  ValueId Scaled(ValueId levels, const Scaling& scaling) {
    if (scaling.gains.empty()) return levels;
    TensorType type{DType::kFloat32, {1, 1, 1, 1}};
    type.shape[scaling.planar ? 1 : 3] = std::ssize(scaling.gains);
    const ValueId floats = builder.AddNode(Clone{DType::kFloat32, Format::kContiguous}, {levels});
    const ValueId scaled = Applied(builder, ElementwiseKind::kMultiply,
                                   {floats, AddNumbers(builder, type, scaling.gains)});
    return Applied(builder, ElementwiseKind::kAdd,
                   {scaled, AddNumbers(builder, type, scaling.biases)});
  }

  std::span<const TensorType> types_;
  const Scalings& scalings_;
};

GraphPointer ForDevice(const Graph& graph, const ModelSettings& settings) {
  auto result = std::make_shared<Graph>(graph);
  if (settings.picture_depth != nullptr) {
    // The first of these drops the changes of layout that an Adapter adds.
    *result = *LookUpPictures(*KeepChannelsLast(graph), settings.picture_depth,
                              cpu::MakeFolder(settings.budget.folded()));
  }
  result->tunable = true;
  // Two models of equal weights have their own queues, limits and executables.
  result->owner = settings.owner;
  result->digest = Hasher().Add(result->digest, settings.owner).Finish();
  return result;
}

Variant Optimised(onnx::Imported imported) {
  if (!imported.graph) return {std::move(imported)};
  imported.graph = Optimise(*imported.graph);
  imported.graph->CheckRunnable(imported.graph->rows());
  return {std::move(imported)};
}

}  // namespace

// An open batch is tried at two sizes. Shapes that the network computes must then give one graph.
Variant Variant::ForOneSample(const onnx::Network& network, std::vector<Shape> shapes,
                              const onnx::Overrides& overrides, const ModelSettings& settings) {
  const auto import = [&](int64_t samples) {
    for (Shape& shape : shapes) shape[0] = samples;
    return onnx::Import(network, shapes, overrides, true,
                        cpu::MakeFolder(settings.budget.folded()));
  };
  const auto attempt = [&](int64_t samples) -> std::optional<onnx::Imported> {
    try {
      return import(samples);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      return std::nullopt;
    }
  };
  if (shapes[0][0] != onnx::kOpenAxis) return Optimised(import(shapes[0][0]));
  std::optional<onnx::Imported> two = attempt(2);
  if (two && !two->graph) return {*std::move(two)};
  const std::optional<onnx::Imported> three = attempt(3);
  // Exporters often declare an open batch, and write a batch of 1 into the graph.
  if (!two && !three) return Optimised(import(1));
  if (three && !three->graph) return {*three};
  if (two && three && two->graph->digest == three->graph->digest) return Optimised(*std::move(two));
  return {{.unbatched = "what it computes depends on the number of samples"}};
}

Variant Variant::Whole(const onnx::Network& network, const std::vector<Shape>& shapes,
                       const onnx::Overrides& overrides, const ModelSettings& settings) {
  return Optimised(
      onnx::Import(network, shapes, overrides, false, cpu::MakeFolder(settings.budget.folded())));
}

void Variant::FitDevice(const ModelSettings& settings) {
  if (graph) graph = ForDevice(*WithPrecision(*graph, settings.precision), settings);
}

void Variant::Adapt(std::span<const TensorType> types, const Scalings& scalings,
                    const ModelSettings& settings) {
  if (graph) graph = ForDevice(*Adapter(*graph, types, scalings).Run(), settings);
}

}  // namespace convserve
