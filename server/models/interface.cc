#include "server/models/interface.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

using onnx::kOpenAxis;
using Port = Interface::Port;

// `shape` fits `from`. Its sizes on the open axes go to those of `to`.
Shape Remap(const Shape& shape, const Shape& from, Shape to) {
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != kOpenAxis) continue;
    open = std::find(open, to.end(), kOpenAxis);
    *open++ = shape[axis];
  }
  return to;
}

// The products of the sizes before, between and after the open axes.
std::vector<double> Runs(const Shape& shape) {
  std::vector<double> runs = {1};
  for (const int64_t size : shape) {
    if (size == kOpenAxis) runs.push_back(1);
    if (size != kOpenAxis) runs.back() *= static_cast<double>(size);
  }
  return runs;
}

template <typename Sizes>
Shape ShapeOf(const Sizes& sizes, bool batch_axis) {
  Shape shape(batch_axis ? 1 : 0, kOpenAxis);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return shape;
}

// Like Triton, this takes dims that are one axis short for a sign of a batch.
bool HasBatchAxis(const Model& model, const ModelConfig& config) {
  if (config.max_batch_size() != 0) return config.max_batch_size() > 0;
  const auto whole = [](const auto& described, const std::vector<Model::Port>& ports) {
    return std::ranges::any_of(described, [&](const auto& one) {
      const auto port = std::ranges::find(ports, one.name(), &Model::Port::name);
      const int rank = one.has_reshape() ? one.reshape().shape_size() : one.dims_size();
      return port != ports.end() && !one.dims().empty() && rank == std::ssize(port->type.shape);
    });
  };
  // The samples of a plain vector would be single numbers.
  const auto has_samples = [](const Model::Port& port) { return port.type.shape.size() > 1; };
  return model.batched() && std::ranges::any_of(model.inputs(), has_samples) &&
         !whole(config.input(), model.inputs()) && !whole(config.output(), model.outputs());
}

// `known` is whether the port's rank is.
template <typename Described>
void Narrow(Port& port, const Described& described, bool batch_axis, bool known) {
  const inference::DataType own = kDataTypes.at(static_cast<size_t>(port.type.dtype));
  if (described.data_type() != inference::TYPE_INVALID && described.data_type() != own) {
    Refuse("has data_type {}, but the model's is {}", DataType_Name(described.data_type()),
           DataType_Name(own));
  }
  if (described.dims().empty() && !described.has_reshape()) return;
  const Shape outer = ShapeOf(described.dims(), batch_axis);
  Shape inner = described.has_reshape() ? ShapeOf(described.reshape().shape(), batch_axis) : outer;
  const auto wrong = [](int64_t size) { return size < 1 && size != kOpenAxis; };
  if (std::ranges::any_of(outer, wrong) || std::ranges::any_of(inner, wrong)) {
    Refuse("has a size that is neither above 0 nor -1");
  }
  if (Runs(outer) != Runs(inner)) {
    Refuse("cannot be reshaped from {} to {}", ToString(outer), ToString(inner));
  }
  const Shape& shape = known ? port.type.shape : inner;
  if (shape.empty() && inner == Shape{1}) inner.clear();
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == kOpenAxis || b == kOpenAxis;
  };
  if (!std::ranges::equal(inner, shape, agree)) {
    Refuse("has shape {}{}, but the model's is {}", ToString(inner),
           batch_axis ? " with the batch axis" : "", ToString(shape));
  }
  if (inner != outer) {
    port.reshape = inner;
    port.type.shape = outer;
  } else {
    std::ranges::transform(inner, shape, inner.begin(), std::ranges::max);
    port.type.shape = inner;
  }
}

template <typename List>
std::vector<Port> Describe(std::string_view what, const std::vector<Model::Port>& own,
                           const List& list, const Model& model, bool batch_axis) {
  const bool input = what == "input";
  std::vector<Port> ports;
  ports.reserve(own.size());
  for (const Model::Port& port : own) ports.push_back({port});
  std::set<std::string> seen;
  for (const auto& described : list) {
    const std::string& name = described.name();
    try {
      if (!seen.insert(name).second) Refuse("is listed twice");
      if (input && model.DefaultOf(name)) continue;
      const auto port = std::ranges::find(ports, name, &Port::name);
      if (port == ports.end()) Refuse("is not in the model, which has {}", Names(own));
      Narrow(*port, described, batch_axis,
             input || model.cold().empty() || !port->type.shape.empty());
    } catch (const Error& error) {
      Refuse("config.pbtxt: {} {} {}", what, Quoted(name), error.what());
    }
  }
  return ports;
}

template <typename List>
void Fill(const std::vector<Port>& ports, bool batch_axis, List& list) {
  for (const Port& port : ports) {
    const auto found =
        std::ranges::find_if(list, [&](const auto& one) { return one.name() == port.name; });
    auto& message = found != list.end() ? *found : *list.Add();
    message.set_name(port.name);
    message.set_data_type(kDataTypes.at(static_cast<size_t>(port.type.dtype)));
    const Shape& shape = port.type.shape;
    message.mutable_dims()->Assign(shape.begin() + (batch_axis && !shape.empty()), shape.end());
  }
}

}  // namespace

TensorType Port::Inward(TensorType given) const {
  // Triton has no scalars, so its clients send one as a list.
  if (type.shape.empty() && given.shape == Shape{1}) given.shape.clear();
  CheckShape(given);
  if (!reshape) return given;
  if (given.format != Format::kContiguous) {
    Refuse("input {} is channels_last, but the model's config reshapes it", Quoted(name));
  }
  given.shape = Remap(given.shape, type.shape, *reshape);
  return given;
}

TensorType Port::Outward(TensorType computed) const {
  if (!reshape) return computed;
  if (!Fits(computed.shape, *reshape)) {
    Refuse("output {} has shape {}, but the model's config reshapes it from {}", Quoted(name),
           ToString(computed.shape), ToString(*reshape));
  }
  computed.shape = Remap(computed.shape, *reshape, type.shape);
  return computed;
}

Interface::Interface(const Model& model, const ModelConfig& config)
    : batch_axis(HasBatchAxis(model, config)),
      inputs(Describe("input", model.inputs(), config.input(), model, batch_axis)),
      outputs(Describe("output", model.outputs(), config.output(), model, batch_axis)) {
  if (!batch_axis || model.batched() || !model.cold().empty()) return;
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const auto& [name, type] : *ports) {
      const int64_t first = type.shape.empty() ? 0 : type.shape[0];
      if (first == kOpenAxis || (first == 1 && config.max_batch_size() == 1)) continue;
      Refuse("config.pbtxt: max_batch_size is {}, but {} is always {}, and {}",
             config.max_batch_size(), Quoted(name), ToString(type.shape), model.unbatched());
    }
  }
}

ModelConfig Interface::Complete(ModelConfig config, int64_t max_batch) const {
  config.set_platform("onnxruntime_onnx");
  config.set_max_batch_size(batch_axis ? max_batch : 0);
  Fill(inputs, batch_axis, *config.mutable_input());
  Fill(outputs, batch_axis, *config.mutable_output());
  return config;
}

std::vector<std::vector<TensorType>> Interface::WarmUps(const ModelConfig& config) const {
  std::vector<std::vector<TensorType>> calls;
  const auto add = [&](const inference::ModelWarmup& warm_up, bool asked) {
    std::vector<TensorType> types;
    for (const Port& port : inputs) {
      TensorType type = port.type;
      if (const auto given = warm_up.inputs().find(port.name); given != warm_up.inputs().end()) {
        type.shape = ShapeOf(given->second.dims(), batch_axis);
      }
      if (batch_axis && port.type.shape[0] == kOpenAxis) {
        type.shape[0] = std::max(warm_up.batch_size(), 1U);
      } else if (batch_axis) {
        type.shape[0] = port.type.shape[0];
      }
      if (std::ranges::count(type.shape, kOpenAxis) > 0) {
        if (!asked) return;
        Refuse("input {} has an axis of any size", Quoted(port.name));
      }
      CheckSize(port.name, type);
      types.push_back(port.Inward(type));
    }
    calls.push_back(std::move(types));
  };
  if (!config.input().empty()) add({}, false);
  for (const auto& warm_up : config.model_warmup()) {
    try {
      for (const auto& [name, given] : warm_up.inputs()) {
        const bool listed =
            std::ranges::count(config.input(), name, &inference::ModelInput::name) > 0;
        if (!listed && std::ranges::count(inputs, name, &Port::name) == 0) {
          Refuse("the model has no input {}", Quoted(name));
        }
      }
      add(warm_up, true);
    } catch (const Error& error) {
      Refuse("config.pbtxt: in model_warmup {}, {}", Quoted(warm_up.name()), error.what());
    }
  }
  return calls;
}

}  // namespace convserve
