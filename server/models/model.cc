#include "server/models/model.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <set>
#include <utility>

#include "kernels/tensor/error.h"
#include "server/models/sample.h"

namespace convserve {
namespace {

using onnx::kOpenAxis;

// What a graph's value costs beside a constant's bytes.
constexpr int64_t kValueBytes = 512;

// Sizes for the open axes, at which a model may be warmed.
struct Guess {
  int64_t channels;
  int64_t side;
  bool channels_last = false;  // for an image whose file does not tell
  int64_t samples = 1;
};
// Small first: it must suit the model's strides or its linear layer, but is otherwise arbitrary.
constexpr auto kGuesses = std::to_array<Guess>({{3, 64},
                                                {3, 224},
                                                {3, 256},
                                                {3, 48},
                                                {3, 32},
                                                {1, 64},
                                                {1, 28},
                                                {3, 224, true},
                                                {1, 28, true},
                                                {3, 224, false, 2}});

std::vector<Shape> Guessed(const onnx::Network& network, Guess guess) {
  std::vector<Shape> shapes;
  for (const auto& input : network.inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    const bool last = shape.size() == 4 && shape[1] == kOpenAxis &&
                      (shape[3] == kOpenAxis ? guess.channels_last : shape[3] <= 4);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool channels = shape.size() == 4 && axis == (last ? 3 : 1);
      if (shape[axis] == kOpenAxis)
        shape[axis] = axis == 0 ? guess.samples : channels ? guess.channels : guess.side;
    }
  }
  return shapes;
}

// Whether an input has an open axis from `first` on.
bool HasOpenAxis(const onnx::Network& network, size_t first) {
  return std::ranges::any_of(network.inputs, [&](const auto& input) {
    const Shape& shape = input.shape;
    return std::count(shape.begin() + std::min(first, shape.size()), shape.end(), kOpenAxis) > 0;
  });
}

void Check(const Model::Port& port, const TensorType& type) {
  port.CheckShape(type);
  if (type.format == Format::kChannelsLast && type.shape.size() != 4) {
    Refuse("input {} is channels_last, but is not [N, C, H, W]", Quoted(port.name));
  }
  const bool converts =
      IsFloat(port.type.dtype) && (IsFloat(type.dtype) || type.dtype == DType::kUInt8);
  if (type.dtype != port.type.dtype && !converts) {
    Refuse("input {} is {}; expected {}", Quoted(port.name), Name(type.dtype),
           Name(port.type.dtype));
  }
}

}  // namespace

Digest Model::Key::Hash() const {
  Hasher hasher;
  hasher.Add(types, by_sample, overrides.size());
  for (const auto& [index, constant] : overrides) hasher.Add(index, constant->id);
  for (const auto& [index, scaling] : scalings) hasher.Add(index, scaling);
  return hasher.Finish();
}

Model::Tenancy::Tenancy(Device& device) : device_(device) {
  static std::atomic<uint64_t> last = 0;
  owner_ = ++last;
}

Model::Model(onnx::Network network, ModelSettings settings, Engine& engine)
    : tenancy_(engine.device()),
      settings_(settings),
      network_(std::move(network)),
      variants_(settings.budget.model_variants()) {
  settings_.owner = tenancy_.owner();
  CompileFirst();
  DescribePorts();
  if (!first_.graph) return;

  const GraphPointer exact = first_.graph;
  first_.FitDevice(settings_);
  for (const Value& value : first_.graph->values) {
    if (value.constant) weights_.emplace(value.constant->id, value.constant);
  }
  const auto named_alike = [&](const auto& input) {
    return input.first_axis == network_.inputs[0].first_axis;
  };
  const bool one_batch =
      network_.inputs.size() == 1 || !HasOpenAxis(network_, 0) ||
      (!network_.inputs[0].first_axis.empty() && std::ranges::all_of(network_.inputs, named_alike));
  if (!HasOpenAxis(network_, batched() && one_batch ? 1 : 0) && network_.defaults.empty()) {
    network_.steps = {};
    network_.initializers = {};
  }
  warmth_ = WarmUp(*first_.graph, exact,
                   HasOpenAxis(network_, 1) ? Sizes::kGuessed
                   : batched()              ? Sizes::kEveryBatch
                                            : Sizes::kOne,
                   settings_, engine);
}

void Model::Warm(std::span<const TensorType> types, const Scalings& scalings,
                 Engine& engine) const {
  const Program program = Compile(types, {}, true, scalings).value_or(Program{});
  if (program.graph == first_.graph && program.rows == Sample::Rows(*first_.graph)) return;
  ModelSettings unchecked = settings_;
  unchecked.check = false;
  WarmUp(*program.graph, nullptr, Sizes::kEveryBatch, unchecked, engine, program.rows);
}

std::string Model::WhyNoSamples() const {
  for (const auto& input : network_.inputs) {
    if (input.shape.empty()) return fmt::format("input {} has no axes", Quoted(input.name));
    if (input.shape[0] == network_.inputs[0].shape[0]) continue;
    return fmt::format("inputs {} and {} differ on axis 0", Quoted(network_.inputs[0].name),
                       Quoted(input.name));
  }
  return "";
}

// A fault that is the same at every guess is the model's own. Any other may be the guess's.
void Model::CompileFirst() {
  std::set<std::vector<Shape>> tried;
  std::set<std::string> faults;
  for (const Guess& guess : kGuesses) {
    const std::vector<Shape> shapes = Guessed(network_, guess);
    if (!tried.insert(shapes).second) continue;
    try {
      unbatched_ = guess.samples == 1 ? WhyNoSamples() : "it does not take one sample: " + cold_;
      CompileAt(shapes);
      return cold_.clear();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument || !network_.problems.empty()) throw;
      faults.insert(error.what());
      if (cold_.empty()) cold_ = fmt::format("for input {}, {}", ToString(shapes[0]), error.what());
    }
  }
  if (faults.size() == 1) Refuse("{}", *faults.begin());
  unbatched_ =
      "it could not be compiled at any trial size, so batching is decided for each call's shape";
}

void Model::CompileAt(const std::vector<Shape>& shapes) {
  for (const bool by_sample : {true, false}) {
    if (by_sample != batched()) continue;
    first_key_ = {.by_sample = by_sample};
    for (size_t i = 0; i < shapes.size(); ++i) {
      first_key_.types.push_back(
          {onnx::DTypeOf(network_.inputs[i].element).value_or(DType{}), shapes[i]});
      if (by_sample) first_key_.types[i].shape[0] = 1;
    }
    first_ = Import(first_key_);
    if (by_sample) unbatched_ = first_.unbatched;
  }
}

void Model::DescribePorts() {
  for (const auto& input : network_.inputs) {
    inputs_.push_back({input.name, {*onnx::DTypeOf(input.element), input.shape}});
    if (batched()) inputs_.back().type.shape[0] = kOpenAxis;
  }
  const bool varies = HasOpenAxis(network_, batched() ? 1 : 0);
  for (size_t i = 0; const auto& output : network_.outputs) {
    const Shape& declared = output.shape;
    TensorType type{onnx::DTypeOf(output.element).value_or(DType::kFloat32), declared};
    if (first_.graph) type = first_.graph->values[first_.graph->outputs[i++]].type;
    if (type.dtype == DType::kFloat64)
      Refuse("output {}: it is float64, a dtype that we lack", Quoted(output.name));
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const bool promised = axis < declared.size() && declared[axis] == type.shape[axis];
      if ((varies && !promised) || (batched() && axis == 0)) type.shape[axis] = kOpenAxis;
    }
    outputs_.push_back({output.name, std::move(type)});
  }
}

std::optional<TensorType> Model::DefaultOf(const std::string& name) const {
  const auto found = network_.defaults.find(name);
  if (found == network_.defaults.end()) return {};
  const auto* constant = std::get_if<1>(&network_.initializers[found->second].second);
  return constant != nullptr ? std::optional((*constant)->type) : std::nullopt;
}

Variant Model::Import(const Key& key) const {
  std::vector<Shape> shapes;
  for (size_t i = 0; i < key.types.size(); ++i) {
    shapes.push_back(key.types[i].shape);
    if (key.by_sample) shapes[i][0] = network_.inputs[i].shape[0];
  }
  if (key.by_sample) return Variant::ForOneSample(network_, shapes, key.overrides, settings_);
  return Variant::Whole(network_, shapes, key.overrides, settings_);
}

// Returns the bytes that the variant keeps alive beside those of the first.
int64_t Model::ShareWeights(Variant& variant) const {
  if (!variant.graph) return kValueBytes;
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

std::optional<Variant> Model::Find(const Key& key, bool may_import) const {
  if (first_.graph && key.overrides.empty() && key.by_sample == first_key_.by_sample &&
      key.types == first_key_.types)
    return first_;
  const Digest digest = key.Hash();
  const auto cached = [&]() -> std::optional<Variant> {
    const std::lock_guard lock(mutex_);
    const Variant* found = variants_.Find(digest);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  };
  if (auto found = cached(); found || !may_import) return found;

  Key own{key.types, key.overrides, key.by_sample};
  for (size_t i = 0; i < own.types.size(); ++i)
    own.types[i] = {inputs_[i].type.dtype, key.types[i].shape};
  Variant variant;
  std::unique_lock importing(import_mutex_, std::defer_lock);
  if (key.types != own.types) {
    variant = *Find(own, true);
    variant.Adapt(key.types, key.scalings, settings_);
  } else {
    importing.lock();
    if (auto found = cached()) return found;
    variant = Import(key);
    variant.FitDevice(settings_);
  }
  const int64_t bytes = ShareWeights(variant);
  const std::lock_guard lock(mutex_);
  return variants_.Insert(digest, std::move(variant), bytes);
}

bool Fits(const Shape& shape, const Shape& declared) {
  return std::ranges::equal(shape, declared, [](int64_t size, int64_t wanted) {
    return wanted == kOpenAxis || size == wanted;
  });
}

void Model::Port::CheckShape(const TensorType& given) const {
  const Shape& shape = given.shape;
  const Shape& expected = type.shape;
  if (Fits(shape, expected) && given.row_elements() > 0) return;
  const bool picture = expected.size() == 4 && shape.size() >= 3 && shape.back() == expected[1];
  Refuse("input {} has shape {}; expected {}{}{}", Quoted(name), ToString(shape),
         ToString(expected),
         std::ranges::count(expected, kOpenAxis) > 0 ? ", where -1 is any size" : "",
         picture ? ". It looks like an H, W, C picture: the axes are N, C, H, W" : "");
}

// Refuses inputs that differ on axis 0, where the file gives that one size or one name.
bool Model::HaveOneBatch(std::span<const TensorType> types) const {
  bool equal = true;
  std::map<std::string, size_t> first;
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].shape.empty()) return false;
    equal = equal && types[i].batch() == types[0].batch();
    const auto& declared = network_.inputs[i];
    const bool open = declared.shape[0] == kOpenAxis;
    if (open ? declared.first_axis.empty() : !batched()) continue;
    const size_t other = first.try_emplace(open ? declared.first_axis : "", i).first->second;
    if (types[i].batch() != types[other].batch()) {
      Refuse("input {} has {} samples, but input {} has {}", Quoted(inputs_[i].name),
             types[i].batch(), Quoted(inputs_[other].name), types[other].batch());
    }
  }
  return equal;
}

std::optional<Model::Program> Model::Compile(std::span<const TensorType> types,
                                             const Overrides& overrides, bool may_import,
                                             const Scalings& scalings) const {
  for (size_t i = 0; i < types.size(); ++i) Check(inputs_[i], types[i]);
  Key whole{.types = {types.begin(), types.end()}, .scalings = scalings};
  for (const auto& [name, constant] : overrides) {
    if (constant->type != DefaultOf(name))
      Refuse("input {} is {}; expected a contiguous {}", Quoted(name), ToString(constant->type),
             ToString(*DefaultOf(name)));
    whole.overrides[network_.defaults.at(name)] = constant;
  }

  std::optional<Variant> variant;
  if (HaveOneBatch(types) && (batched() || (!cold_.empty() && WhyNoSamples().empty()))) {
    Key each{whole.types, whole.overrides, true, scalings};
    for (TensorType& type : each.types) type.shape[0] = 1;
    variant = Find(each, may_import);
    if (!variant) return std::nullopt;
    const int64_t declared = network_.inputs[0].shape[0];
    if (!variant->graph && declared != kOpenAxis && declared != types[0].batch()) {
      Refuse("axis 0 must be {}, since at this size {}", declared, variant->unbatched);
    }
  }
  const bool by_sample = variant && variant->graph;
  if (!by_sample) variant = Find(whole, may_import);
  if (!variant) return std::nullopt;

  Program program{variant->graph, variant->graph->RowsOf(types[0]), {}, std::move(variant->checks)};
  program.graph->CheckRunnable(program.rows);
  for (const ValueId output : std::span(program.graph->outputs).first(outputs_.size())) {
    TensorType& type = program.outputs.emplace_back(program.graph->values[output].type);
    if (by_sample) type.shape[0] = types[0].batch();
  }
  return program;
}

}  // namespace convserve
