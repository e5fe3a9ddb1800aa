#include "server/wire/pictures.h"

#include <utility>

#include "kernels/tensor/number.h"
#include "server/wire/model.h"

namespace convserve::wire {
namespace {

constexpr int64_t kUsualTop = 5;
// What ranking takes for each score, and a class of the reply beside its label.
constexpr int64_t kScoreBytes = 16;
constexpr int64_t kClassBytes = 256;

template <typename Step>
auto Naming(const std::string& name, size_t index, size_t count, const Step& step) {
  try {
    return step();
  } catch (const pictures::Fault& fault) {
    Refuse("input {}{}: {}", Quoted(name), count > 1 ? fmt::format(", picture {}", index) : "",
           fault.what());
  }
}

}  // namespace

Input BindPictures(const ModelVersion& version, const std::string& name,
                   std::vector<std::string> files, Work& work, Scaling& scaling) {
  const Interface::Port& port =
      version.interface.inputs[FindPort("input", version.interface.inputs, name)];
  const pictures::Preparation preparation = version.PreparationOf(port);
  if (files.empty()) Refuse("input {} has no picture", Quoted(name));

  pictures::Size size;
  std::vector<double> placements;
  int64_t working_bytes = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    Naming(name, i, files.size(), [&] {
      const pictures::Header header = pictures::ReadHeader(files[i]);
      const auto place = preparation.Place(header.size);
      if (i > 0 && place.size != size) {
        throw pictures::Fault("this model keeps a picture's shape, so one call's must be alike");
      }
      size = place.size;
      placements.insert(placements.end(), {place.scale, 1.0 * place.left, 1.0 * place.top});
      working_bytes =
          std::max(working_bytes, preparation.WorkingBytes(header) + std::ssize(files[i]));
    });
    work.fill_bytes += std::ssize(files[i]);
  }
  work.fill_bytes += working_bytes;
  if (preparation.letterboxes()) {
    const TensorType type{DType::kFloat32, {std::ssize(files), 3}};
    work.extras.push_back(
        {name + ".letterbox", type, NumbersToBytes(name, placements, type.dtype)});
  }

  const TensorType type = PictureType(preparation, std::ssize(files), size);
  CheckSize(name, type);
  scaling = ScalingOf(preparation, port.type.dtype);
  const auto bytes = std::make_shared<std::string>();
  const auto fill = [=, files = std::make_shared<std::vector<std::string>>(std::move(files))] {
    bytes->resize(type.bytes());
    for (size_t i = 0; i < files->size(); ++i) {
      auto* to = reinterpret_cast<uint8_t*>(bytes->data()) + i * type.row_elements();
      Naming(name, i, files->size(), [&] { preparation.Apply(pictures::Decode((*files)[i]), to); });
    }
  };
  return {type, bytes, fill};
}

Decoded DecodeClassify(v1::ClassifyRequest& request, Resources& resources) {
  if (request.model().empty()) Refuse("model is missing; give a name from ListModels");
  const ModelVersion& version = ChooseVersion(request.model(), request.version(), resources);
  resources.subject.queueing = QueueingOf(version.config, 0, 0);
  const Interface& interface = version.interface;
  if (request.top() < 0) Refuse("top is {}; expected a count", request.top());
  if (interface.inputs.size() != 1) {
    Refuse("the model's inputs are {}; one that classifies has only a picture",
           Names(interface.inputs));
  }
  Files files;
  files[interface.inputs[0].name].push_back(std::move(*request.mutable_picture()));
  Work work;
  const auto types = BindModel(version, {}, std::move(files), resources, work);
  if (!types) return std::nullopt;
  const TensorType scores = types->front();
  if (!pictures::HoldsScores(scores.shape) || scores.batch() != 1 || !IsFloat(scores.dtype)) {
    Refuse("the model's first output is {}; one that classifies gives floats of [1, classes]",
           ToString(scores));
  }
  const int64_t top =
      std::min<int64_t>(request.top() > 0 ? request.top() : kUsualTop, scores.elements());
  const Labels& labels = interface.outputs[0].labels;
  for (const TensorType& type : *types) work.reply_bytes += type.bytes();
  work.reply_bytes += scores.elements() * kScoreBytes + top * (kClassBytes + 2 * LongestOf(labels));
  work.encode = [=, &labels, scoring = version.scoring](std::span<const Buffer> outputs,
                                                        const v1::Stats& stats) {
    v1::ClassifyResponse response;
    try {
      for (const auto [index, probability] :
           BestClasses(ToNumbers({scores, outputs[0].get()}), scoring, top)) {
        v1::Class& one = *response.add_classes();
        one.set_index(index);
        one.set_score(probability);
        if (const auto label = labels.find(index); label != labels.end())
          one.set_label(label->second);
      }
    } catch (const pictures::Fault& fault) {
      Refuse("{}", fault.what());
    }
    *response.mutable_stats() = stats;
    return Reply(response);
  };
  return work;
}

}  // namespace convserve::wire
