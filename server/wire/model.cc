#include "server/wire/model.h"

#include <algorithm>
#include <utility>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"
#include "server/wire/pictures.h"

namespace convserve::wire {

namespace {

// Whether the input's bytes are there to be read, or have now been brought.
bool Have(const Input& input, const Resources& resources) {
  if (!resources.Affords(input.type.bytes())) return false;
  if (input.type.bytes() > resources.folded_bytes) {
    Refuse("an input that must be converted has {}; the limit is {}",
           BytesToString(input.type.bytes()), BytesToString(resources.folded_bytes));
  }
  if (input.fill && input.type.bytes() > resources.MostToBring()) return false;
  if (input.fill) input.fill();
  return true;
}

// For a model that wants integers, numbers of any dtype will do if each of them fits.
std::optional<Input> InIntegers(const std::string& name, const Input& input, DType dtype,
                                const Resources& resources) {
  if (IsReal(dtype) || input.type.dtype == dtype) return input;
  const TensorType type = input.type.With(dtype);
  if (type.bytes() > resources.folded_bytes) {
    Refuse("input {} would take {} as {}; the limit is {}", Quoted(name),
           BytesToString(type.bytes()), Name(dtype), BytesToString(resources.folded_bytes));
  }
  if (!resources.Affords(type.bytes()) || !Have(input, resources)) return std::nullopt;
  constexpr int64_t kBlock = 4096;
  const std::string field = "input " + Quoted(name);
  const auto* from = reinterpret_cast<const std::byte*>(input.bytes->data());
  std::string bytes;
  bytes.reserve(type.bytes());
  for (int64_t done = 0; done < type.elements(); done += kBlock) {
    const TensorType block{input.type.dtype, {std::min(kBlock, type.elements() - done)}};
    bytes += NumbersToBytes(field, ToNumbers({block, from + done * SizeOf(block.dtype)}), dtype);
  }
  return Input{type, std::make_shared<const std::string>(std::move(bytes))};
}

}  // namespace

const ModelVersion& ChooseVersion(const std::string& name, const std::string& version,
                                  const Resources& resources) {
  Subject& subject = resources.subject;
  subject.model = name.substr(0, Subject::kLongest);
  subject.meter = resources.models.Entry(name).meter;
  subject.version = resources.models.Find(name, version);
  subject.meter = subject.version->meter;
  return *subject.version;
}

size_t FindPort(std::string_view what, const std::vector<Interface::Port>& ports,
                const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Interface::Port::name);
  if (found != ports.end()) return found - ports.begin();
  Refuse("the model has no {} {}; it has {}", what, Quoted(name), Names(ports));
}

std::optional<std::vector<TensorType>> BindModel(const ModelVersion& version,
                                                 std::map<std::string, Input> inputs,
                                                 Files pictures, const Resources& resources,
                                                 Work& work) {
  const Model& model = *version.model;
  const Interface& interface = version.interface;
  Scalings scalings;
  for (auto& [name, files] : Files(std::move(pictures))) {
    Scaling& scaling = scalings[FindPort("input", interface.inputs, name)];
    if (!inputs.emplace(name, BindPictures(version, name, std::move(files), work, scaling))
             .second) {
      Refuse("input {} is given both as a tensor and as pictures", Quoted(name));
    }
  }
  Model::Overrides overrides;
  for (const auto& [name, given] : inputs) {
    const std::optional<TensorType> type = model.DefaultOf(name);
    if (!type) {
      FindPort("input", interface.inputs, name);
      continue;
    }
    const std::optional<Input> input = InIntegers(name, given, type->dtype, resources);
    if (!input || !Have(*input, resources)) return std::nullopt;
    const bool scalar = type->shape.empty() && input->type.shape == Shape{1};
    overrides[name] =
        MakeConstant(scalar ? TensorType{input->type.dtype} : input->type, *input->bytes);
  }
  std::vector<TensorType> types;
  for (const Interface::Port& port : interface.inputs) {
    const std::string& name = port.name;
    const TensorType& type = port.type;
    const auto found = inputs.find(name);
    if (found == inputs.end()) Refuse("input {} is missing: {}", Quoted(name), ToString(type));
    const std::optional<Input> input = InIntegers(name, found->second, type.dtype, resources);
    if (!input) return std::nullopt;
    types.push_back(port.Inward(input->type));
    work.inputs.push_back(input->bytes);
    if (input->fill) work.fills.push_back(input->fill);
    work.request_bytes += input->type.bytes();
  }
  std::optional<Model::Program> compiled =
      model.Compile(types, overrides, resources.may_compile, scalings);
  if (!compiled) return std::nullopt;
  Model::Program& program = *compiled;
  for (size_t index = program.outputs.size(); std::string & fault : program.checks) {
    const int64_t bytes = program.graph->RowBytes(program.graph->outputs[index]) * program.rows;
    work.checks.push_back({index++, bytes, std::move(fault)});
    work.reply_bytes += bytes;
  }
  work.graph = std::move(program.graph);
  work.rows = program.rows;
  if (interface.batch_axis) resources.subject.samples = types[0].batch();
  for (size_t i = 0; TensorType & type : program.outputs)
    type = interface.outputs[i++].Outward(type);
  return std::move(program.outputs);
}

}  // namespace convserve::wire
