#include "client/cli/run_command.h"

#include <algorithm>
#include <deque>
#include <future>
#include <map>

#include "client/cli/classes.h"
#include "client/cli/elements.h"
#include "client/cli/files.h"
#include "client/cli/op_command.h"
#include "client/cli/random.h"
#include "client/cli/terminal.h"
#include "pictures/classes.h"

namespace convserve::cli {
namespace {

namespace fs = std::filesystem;
using client::Dtype;
using client::Error;
using client::Model;
using client::NamedTensors;
using client::Tensor;
using client::TensorSpec;

constexpr int64_t kUsualTop = 5;

template <typename Named>
std::string Names(const std::vector<Named>& all) {
  std::string names;
  for (const Named& one : all) names += (names.empty() ? "" : ", ") + one.name;
  return names.empty() ? "none" : names;
}

std::vector<TensorSpec> Missing(const Model& model, const NamedTensors& given) {
  std::vector<TensorSpec> missing = model.inputs;
  std::erase_if(missing, [&](const TensorSpec& input) { return given.contains(input.name); });
  return missing;
}

// Gives an array the N axis that it lacks, and a float model's dtype.
Tensor Conform(const Tensor& array, const TensorSpec& input) {
  client::Shape shape = array.shape();
  if (shape.size() + 1 == input.shape.size()) shape.insert(shape.begin(), 1);
  if (array.dtype() == input.dtype || SizeOf(input.dtype) == 1 || input.dtype == Dtype::kInt32 ||
      input.dtype == Dtype::kInt64) {
    return {array.dtype(), shape, array.bytes(), array.format()};
  }
  return FromFloats(input.dtype, shape, Floats(array), array.format());
}

// Works on up to `jobs` files at once, and prints their texts in order. A file that is refused
// does not stop the others.
void ForEach(const std::vector<std::string>& files, size_t jobs,
             const std::function<std::string(const std::string&)>& work) {
  std::deque<std::future<std::string>> running;
  size_t failed = 0;
  for (size_t done = 0; done < files.size(); ++done) {
    while (running.size() < jobs && done + running.size() < files.size()) {
      running.push_back(std::async(std::launch::async, work, files[done + running.size()]));
    }
    if (files.size() > 1) ShowProgress(fmt::format("{} of {} files", done, files.size()));
    try {
      const std::string text = running.front().get();
      ShowProgress("");
      fmt::print("{}", text);
      std::fflush(stdout);
    } catch (const Error& error) {
      const bool named = std::string_view(error.what()).find(files[done]) != std::string::npos;
      const std::string message = (named ? "" : files[done] + ": ") + error.what();
      if (files.size() == 1 || error.code() != client::StatusCode::kInvalidArgument)
        throw Error(message);
      Complain(message);
      ++failed;
    }
    running.pop_front();
  }
  if (failed > 0) throw Error(fmt::format("{} of {} files failed", failed, files.size()));
}

}  // namespace

RunCommand::RunCommand(const Parent& parent) : parent_(parent) {
  const bool bench = parent.bench != nullptr;
  Command command = parent.Subcommand(
      "run", "Run one of the server's models on pictures or arrays",
      "  convserve run resnet18 photo.jpg\n"
      "  convserve run resnet18 photos/*.jpg --prepare imagenet --labels classes.txt --top 1\n"
      "  convserve run unet scan.npy -o masks",
      [this] {
        if (parent_.bench == nullptr) return Run();
        parent_.bench->Measure([this](const client::Client& client) { CallOnce(client); });
      });
  command.Text({"MODEL", "A name from `convserve models`"}, "NAME", model_);
  command.List({.name = "FILE",
                .help = bench ? "A picture or a .npy file (random values)"
                              : "Pictures or .npy files, each for a call of its own",
                .required = !bench},
               "FILE", files_);
  command.Text({"--model-version", "The version to run (the highest that serves)"}, "N", version_);
  command.List({"--input", "For a model with several inputs: each of the others"}, "NAME=FILE",
               named_inputs_);
  command.Choice({"--input-format", "channels_last reads a .npy input as N, H, W, C or H, W, C"},
                 MemoryFormats(), input_format_);
  preprocessing_.AddFlags(command);
  if (bench) {
    command.Number({"--batch", "Samples in each call of random values (the model's, or 1)"}, batch_,
                   {1, 1'000'000});
    return;
  }
  command.Number({"--top", "Print this many classes (5, for a classifier with no --output)"}, top_,
                 {1, 1'000'000});
  command.Text({"--labels", "The classes' names, one on each line (the model's own)"}, "FILE",
               labels_);
  command.Text({"-o,--output", "Write each file's outputs to this folder, as .npy"}, "DIR",
               folder_);
  command.Number({"--jobs", "Files to work on at once, which the server can batch (8)"}, jobs_,
                 {1, 256});
}

void RunCommand::Run() const {
  const client::Client client = parent_.remote.Connect();
  const Model model = FindModel(client);
  const Labels labels = labels_.empty() ? Labels{client.Labels(model, parent_.remote.timeout())}
                                        : ReadLabels(labels_);
  const NamedTensors named = NamedInputs(model);
  const std::vector<TensorSpec> missing = Missing(model, named);
  if (missing.size() != 1) {
    throw Error(
        fmt::format("the model's inputs are {}; FILE is one, so give each other one with "
                    "--input NAME=FILE",
                    Names(model.inputs)));
  }
  if (!folder_.empty()) PrepareFolder(model);
  ForEach(files_, jobs_, [&](const std::string& file) {
    NamedTensors inputs = named;
    inputs.emplace(missing[0].name, Read(file, model, missing[0]));
    return Deliver(model, file,
                   client.RunVersion(model_, version_, inputs, parent_.remote.timeout()).outputs,
                   labels);
  });
}

void RunCommand::CallOnce(const client::Client& client) const {
  const Model model = FindModel(client);
  NamedTensors inputs = NamedInputs(model);
  const std::vector<TensorSpec> missing = Missing(model, inputs);
  if (files_.size() > std::min<size_t>(missing.size(), 1)) {
    throw Error(
        "bench repeats one call, so give one FILE, for an input that --input does not give");
  }
  if (!files_.empty() && batch_ > 0) throw Error("--batch is for random values, not for a FILE");
  if (!files_.empty()) inputs.emplace(missing[0].name, Read(files_[0], model, missing[0]));
  for (TensorSpec input : Missing(model, inputs)) {
    if (!input.shape.empty() && (batch_ > 0 || input.shape[0] < 0)) {
      input.shape[0] = std::max<int64_t>(batch_, 1);
    }
    if (std::ranges::count(input.shape, -1) > 0) {
      throw Error(ToString(input) + " has an axis of any size; give a FILE, or random:SHAPE");
    }
    inputs.emplace(input.name, RandomTensor(input.dtype, input.shape));
  }
  client.RunVersion(model_, version_, inputs, parent_.remote.timeout());
}

Model RunCommand::FindModel(const client::Client& client) const {
  const std::vector<Model> models = client.Models(parent_.remote.timeout());
  const auto found = std::ranges::find(models, model_, &Model::name);
  if (found == models.end()) {
    throw Error(fmt::format("the server has no model '{}'; it has {}", model_, Names(models)));
  }
  const auto version = std::ranges::find(found->versions, version_, &Model::version);
  if (!version_.empty() && version == found->versions.end()) {
    throw Error(
        fmt::format("{} is not served in version '{}'; see `convserve models`", model_, version_));
  }
  const Model& model = version_.empty() ? *found : *version;
  if (!model.error.empty()) throw Error(fmt::format("{} did not load: {}", model_, model.error));
  return model;
}

Tensor RunCommand::Read(const std::string& file, const Model& model,
                        const TensorSpec& input) const {
  Loaded loaded = Load(file, input_format_);
  if (const auto* array = std::get_if<Tensor>(&loaded)) return Conform(*array, input);
  return preprocessing_.Apply(std::get<pictures::Picture>(std::move(loaded)), model, input);
}

NamedTensors RunCommand::NamedInputs(const Model& model) const {
  NamedTensors inputs;
  for (const std::string& text : named_inputs_) {
    const auto input = std::ranges::find_if(
        model.inputs, [&](const TensorSpec& spec) { return text.starts_with(spec.name + "="); });
    if (input == model.inputs.end() || inputs.contains(input->name)) {
      throw Error(fmt::format("--input is '{}'; expected NAME=FILE, at most once for each of {}",
                              text, Names(model.inputs)));
    }
    inputs.emplace(input->name, Read(text.substr(input->name.size() + 1), model, *input));
  }
  return inputs;
}

fs::path RunCommand::OutputPath(const Model& model, const std::string& file,
                                const std::string& output) const {
  // An exporter's names, such as /head/Conv_output_0, must not lead out of the folder.
  std::string suffix = model.outputs.size() == 1 ? "" : "." + output;
  std::ranges::replace(suffix, '/', '_');
  return folder_ / (fs::path(file).stem().string() + Printable(suffix) + ".npy");
}

void RunCommand::PrepareFolder(const Model& model) const {
  std::map<fs::path, std::string> taken;
  for (const std::string& file : files_)
    taken.emplace(fs::weakly_canonical(file), "the input " + file);
  for (const std::string& file : files_) {
    for (const TensorSpec& output : model.outputs) {
      const fs::path path = OutputPath(model, file, output.name);
      const auto [owner, free] = taken.emplace(fs::weakly_canonical(path), "an output of " + file);
      if (!free) throw Error(fmt::format("the output of {} would replace {}", file, owner->second));
    }
  }
  if (std::error_code error; !fs::create_directories(folder_, error) && error) {
    throw Error(fmt::format("cannot make the folder {}: {}", folder_.string(), error.message()));
  }
}

std::string RunCommand::Deliver(const Model& model, const std::string& file,
                                const NamedTensors& outputs, const Labels& labels) const {
  const Tensor& first = outputs.at(model.outputs.at(0).name);
  const bool classify =
      top_ > 0 || labels.whole ||
      (folder_.empty() && pictures::HoldsScores(first.shape()) && first.shape()[1] > 1);
  std::string text;
  if (classify)
    text = TopClasses(Printable(file), first, model.scores, top_ > 0 ? top_ : kUsualTop, labels);
  if (classify && folder_.empty()) return text;
  for (const TensorSpec& spec : model.outputs) {
    const Tensor& output = outputs.at(spec.name);
    std::string line =
        fmt::format("{}: {} is {}; keep it with -o DIR", file, spec.name, ToString(output));
    if (!folder_.empty()) {
      const fs::path path = OutputPath(model, file, spec.name);
      Output(path, false).Write(ToContiguous(output));
      line = fmt::format("{}: {}", path.string(), ToString(output));
    }
    text += Printable(line) + "\n";
  }
  return text;
}

}  // namespace convserve::cli
