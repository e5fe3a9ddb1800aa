#include "server/models/model.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/cpu/folder.h"
#include "kernels/graph/passes/passes.h"
#include "kernels/graph/rewriter.h"
#include "kernels/tensor/error.h"
#include "server/models/onnx/network.h"
#include "server/scheduler/slow_lane.h"

namespace convserve {
namespace {

using onnx::kOpenAxis;

// What a graph's value costs beside a constant's bytes.
constexpr int64_t kValueBytes = 512;

// Sizes for the open axes, since the graph cannot be checked without any.
struct Guess {
  int64_t batch;
  int64_t channels;
  int64_t side;
};

// Small first: it must suit the model's strides or its linear layer, but is otherwise arbitrary.
constexpr auto kGuesses = std::to_array<Guess>(
    {{1, 3, 64}, {1, 3, 224}, {1, 3, 256}, {1, 3, 32}, {1, 1, 64}, {1, 1, 28}, {2, 3, 64}});

std::vector<Shape> Guessed(const onnx::Network& network, Guess guess) {
  std::vector<Shape> shapes;
  for (const auto& input : network.inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool channels = axis == 1 && shape.size() == 4 && shape[3] != 3;
      if (shape[axis] != kOpenAxis) continue;
      shape[axis] = axis == 0 ? guess.batch : channels ? guess.channels : guess.side;
    }
  }
  return shapes;
}

// How many inputs have an open axis among [first, end).
size_t CountOpen(const onnx::Network& network, size_t first, size_t end) {
  return std::ranges::count_if(network.inputs, [&](const auto& input) {
    const Shape& shape = input.shape;
    for (size_t axis = first; axis < std::min(end, shape.size()); ++axis) {
      if (shape[axis] == kOpenAxis) return true;
    }
    return false;
  });
}

// Puts a graph behind a conversion of each input from another type.
class Adapter final : public Rewriter {
 public:
  Adapter(const Graph& original, std::span<const TensorType> types)
      : Rewriter(original), types_(types) {}

 private:
  ValueId AddInput(size_t index, const TensorType& wanted) override {
    const ValueId input = builder.AddInput(types_[index]);
    if (types_[index] == wanted) return input;
    return builder.AddNode(Clone{wanted.dtype, wanted.format}, {input});
  }

  std::span<const TensorType> types_;
};

}  // namespace

Model::Model(std::istream& bytes, const std::filesystem::path& path, ModelSettings settings,
             Runners runners)
    : settings_(settings),
      network_(
          std::make_unique<onnx::Network>(onnx::ReadNetwork(bytes, path, settings.budget.total))),
      first_(ImportFirst()),
      variants_(settings.budget.model_variants()) {
  const GraphPointer exact = first_.graph;
  first_.graph = ForDevice(*WithPrecision(*exact, settings.precision));
  DescribePorts();
  for (const Value& value : first_.graph->values) {
    if (value.constant) weights_.emplace(value.constant->id, value.constant);
  }
  const bool one_size = CountOpen(*network_, batched() ? 1 : 0, kMaxRank) == 0;
  if (one_size) network_.reset();
  check_ = WarmUp(*first_.graph, exact, one_size && batched(), settings, runners);
}

Model::~Model() = default;

Model::Variant Model::ImportFirst() const {
  std::vector<std::vector<Shape>> tried;
  std::string refusal;
  for (const Guess& guess : kGuesses) {
    const std::vector<Shape> shapes = Guessed(*network_, guess);
    if (std::ranges::count(tried, shapes) > 0) continue;
    try {
      return Import(shapes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      if (tried.empty()) refusal = error.what();
    }
    if (!network_->problems.empty()) Refuse("{}", refusal);
    tried.push_back(shapes);
  }
  if (CountOpen(*network_, 1, kMaxRank) == 0) Refuse("{}", refusal);
  Refuse(
      "{}. That is for input {}, and {} other sizes failed too; if the model needs one size, "
      "export it with that",
      refusal, ToString(tried[0][0]), tried.size() - 1);
}

void Model::DescribePorts() {
  const Graph& graph = *first_.graph;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const auto& declared = network_->inputs[i];
    const TensorType& type = first_types_.emplace_back(graph.values[graph.inputs[i]].type);
    inputs_.push_back({declared.name, {type.dtype, declared.shape}});
    if (batched()) inputs_.back().type.shape[0] = kOpenAxis;
  }
  const bool varies = CountOpen(*network_, batched() ? 1 : 0, kMaxRank) > 0;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Shape& declared = network_->outputs[i].shape;
    TensorType type = graph.values[graph.outputs[i]].type;
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const bool promised = axis < declared.size() && declared[axis] == type.shape[axis];
      if ((varies && !promised) || (batched() && axis == 0)) type.shape[axis] = kOpenAxis;
    }
    outputs_.push_back({network_->outputs[i].name, std::move(type)});
  }
}

Model::Variant Model::Import(const std::vector<Shape>& shapes) const {
  const onnx::Imported imported = onnx::Import(*network_, shapes, settings_.budget.folded());
  const size_t open_batches = CountOpen(*network_, 0, 1);
  bool any_batch = imported.has_samples && (open_batches == 0 || open_batches == shapes.size());
  if (any_batch && open_batches > 0) {
    std::vector<Shape> larger = shapes;
    for (Shape& shape : larger) ++shape[0];
    try {
      const onnx::Imported other = onnx::Import(*network_, larger, settings_.budget.folded());
      any_batch = other.has_samples && other.graph->digest == imported.graph->digest &&
                  other.arithmetic == imported.arithmetic;
    } catch (const Error&) {
      any_batch = false;  // A call with that batch size gets the same refusal.
    }
  }
  GraphPointer graph = Optimise(*imported.graph);
  graph->CheckRunnable(graph->rows());
  return {std::move(graph), any_batch};
}

GraphPointer Model::ForDevice(const Graph& graph) const {
  auto result = std::make_shared<Graph>(graph);
  if (settings_.picture_depth != nullptr) {
    // The first of these drops the changes of layout that an Adapter adds.
    *result = *LookUpPictures(*KeepChannelsLast(graph), settings_.picture_depth,
                              cpu::MakeFolder(settings_.budget.folded()));
  }
  result->tunable = true;
  return result;
}

// Returns the bytes that the variant keeps alive beside those of the first.
int64_t Model::ShareWeights(Variant& variant) const {
  auto graph = std::make_shared<Graph>(*variant.graph);
  int64_t bytes = std::ssize(graph->values) * kValueBytes;
  for (Value& value : graph->values) {
    if (!value.constant) continue;
    if (const auto found = weights_.find(value.constant->id); found != weights_.end()) {
      value.constant = found->second;
    } else {
      bytes += value.type.bytes();
    }
  }
  variant.graph = std::move(graph);
  return bytes;
}

Model::Variant Model::Find(const Types& types, bool may_import) const {
  if (types == first_types_) return first_;
  const Digest key = Hasher().Add(types).Finish();
  const auto cached = [&]() -> std::optional<Variant> {
    const std::lock_guard lock(mutex_);
    const Variant* found = variants_.Find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  };
  if (auto found = cached()) return *std::move(found);

  Types own;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < types.size(); ++i) {
    own.push_back({inputs_[i].type.dtype, shapes.emplace_back(types[i].shape)});
  }
  Variant variant;
  std::unique_lock importing(import_mutex_, std::defer_lock);
  if (types != own) {
    variant = Find(own, may_import);
    variant.graph = ForDevice(*Adapter(*variant.graph, types).Run());
  } else {
    if (!may_import) throw NeedsSlowLane();
    importing.lock();
    if (auto found = cached()) return *std::move(found);
    variant = Import(shapes);
    variant.graph = ForDevice(*WithPrecision(*variant.graph, settings_.precision));
  }
  const int64_t bytes = ShareWeights(variant);
  const std::lock_guard lock(mutex_);
  return variants_.Insert(key, std::move(variant), bytes);
}

void Model::Check(const Port& port, const TensorType& type) const {
  const Shape& shape = type.shape;
  const Shape& expected = port.type.shape;
  const auto fits = [](int64_t size, int64_t wanted) {
    return wanted == kOpenAxis || size == wanted;
  };
  if (!std::ranges::equal(shape, expected, fits) || type.row_elements() == 0) {
    const bool picture = expected.size() == 4 && shape.size() >= 3 && shape.back() == expected[1];
    Refuse("input {} has shape {}; expected {}{}{}", Quoted(port.name), ToString(shape),
           ToString(expected),
           std::ranges::count(expected, kOpenAxis) > 0 ? ", where -1 is any size" : "",
           picture ? ". It looks like an H, W, C picture: the axes are N, C, H, W" : "");
  }
  if (type.format == Format::kChannelsLast && shape.size() != 4) {
    Refuse("input {} is channels_last, but is not [N, C, H, W]", Quoted(port.name));
  }
  const bool converts =
      IsFloat(port.type.dtype) && (IsFloat(type.dtype) || type.dtype == DType::kUInt8);
  if (type.dtype != port.type.dtype && !converts) {
    Refuse("input {} is {}; expected {}", Quoted(port.name), Name(type.dtype),
           Name(port.type.dtype));
  }
}

Model::Program Model::Compile(std::span<const TensorType> types, bool may_import) const {
  Types sized(types.begin(), types.end());
  for (size_t i = 0; i < types.size(); ++i) {
    Check(inputs_[i], types[i]);
    if (!batched()) continue;
    if (types[i].batch() != types[0].batch()) {
      Refuse("input {} has {} samples, but input {} has {}", Quoted(inputs_[i].name),
             types[i].batch(), Quoted(inputs_[0].name), types[0].batch());
    }
    sized[i].shape[0] = first_types_[i].batch();
  }
  Variant variant = Find(sized, may_import);
  const bool stretched = batched() && types[0].batch() != sized[0].batch();
  if (stretched && !variant.any_batch) {
    if (CountOpen(*network_, 0, 1) == 0) {
      Refuse("at this size the model mixes samples, so axis 0 must be {}", sized[0].batch());
    }
    variant = Find({types.begin(), types.end()}, may_import);
  }

  Program program{variant.graph, variant.graph->RowsOf(types[0])};
  program.graph->CheckRunnable(program.rows);
  for (const ValueId output : program.graph->outputs) {
    TensorType& type = program.outputs.emplace_back(program.graph->values[output].type);
    if (stretched && variant.any_batch) type.shape[0] = types[0].batch();
  }
  return program;
}

}  // namespace convserve
