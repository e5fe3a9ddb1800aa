#include "server/wire/inference.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"
#include "server/wire/inference_tensors.h"
#include "server/wire/shared_memory.h"

namespace convserve::wire {
namespace {

using Request = inference::ModelInferRequest;

// What a class's text takes at most beside its label, and what sorting takes for each element of a
// sample.
constexpr int64_t kClassBytes = 80;
constexpr int64_t kSortBytes = 16;

// An output to send back.
struct Wanted {
  size_t index;
  TensorType type;
  int64_t classes = 0;  // for each row; with 0, the tensor itself
  int64_t rows = 1;
  std::optional<SharedBytes> shared = {};
};

int64_t ClassesOf(const std::string& field, const Parameters& parameters) {
  const auto found = parameters.find("classification");
  if (found == parameters.end()) return 0;
  if (found->second.int64_param() < 1) {
    Refuse("{} has a classification parameter that is no int64 above 0", field);
  }
  return found->second.int64_param();
}

std::vector<Wanted> DecodeOutputs(const Request& request, const Interface& interface,
                                  const Work& work, const std::vector<TensorType>& types,
                                  const Resources& resources) {
  std::vector<Wanted> outputs;
  for (size_t i = 0; request.outputs().empty() && i < types.size(); ++i) {
    outputs.push_back({i, types[i]});
  }
  std::set<size_t> seen;
  for (const auto& output : request.outputs()) {
    const std::string field = fmt::format("outputs[{}]", Quoted(output.name()));
    const std::optional<SharedBytes> shared = FindShared(field, output.parameters(), resources);
    if (std::ranges::count(work.extras, output.name(), &Work::Extra::name) > 0) {
      if (shared) Refuse("{} travels in the reply, and not in shared memory", field);
      continue;
    }
    const size_t index = FindPort("output", interface.outputs, output.name());
    if (!seen.insert(index).second) Refuse("{} is asked for twice", field);
    const TensorType& type = types[index];
    const bool batch_axis = interface.batch_axis && !type.shape.empty();
    const int64_t scores = batch_axis ? type.row_elements() : type.elements();
    outputs.push_back({index, type, std::min(ClassesOf(field, output.parameters()), scores),
                       batch_axis ? type.batch() : 1, shared});
    if (shared && outputs.back().classes > 0) {
      Refuse("{} asks for classes, which travel in the reply, and not in shared memory", field);
    }
    if (shared && shared->size() < type.bytes()) {
      Refuse("{} has {} bytes of shared memory, but {} takes {}", field, shared->size(),
             ToString(type), type.bytes());
    }
  }
  return outputs;
}

// A tensor of BYTES, in which each text follows its length.
std::string Classify(const Wanted& output, const Labels& labels, const std::byte* data) {
  std::string texts;
  for (int64_t row = 0; row < output.rows; ++row) {
    const TensorType type{output.type.dtype, {output.type.elements() / output.rows}};
    const std::vector<double> scores = ToNumbers({type, data + row * type.bytes()});
    std::vector<int64_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + output.classes, {}, [&](int64_t i) {
      return std::pair(std::isnan(scores[i]) ? HUGE_VAL : -scores[i], i);
    });
    for (const int64_t i : std::span(order).first(output.classes)) {
      std::string text = fmt::format("{:.{}f}:{}", scores[i], IsFloat(type.dtype) ? 6 : 0, i);
      if (const auto label = labels.find(i); label != labels.end()) text += ":" + label->second;
      AppendText(text, texts);
    }
  }
  return texts;
}

}  // namespace

Decoded DecodeInfer(Request& request, Resources& resources, const InferFormat& format) {
  resources.subject.id = request.id();
  const ModelVersion& version =
      ChooseVersion(request.model_name(), request.model_version(), resources);
  const Interface& interface = version.interface;
  resources.subject.queueing = QueueingOf(version.config, CountOf(request.parameters(), "priority"),
                                          CountOf(request.parameters(), "timeout"));
  Work work;
  std::optional<Inputs> inputs = DecodeInputs(request, resources);
  if (!inputs) return std::nullopt;
  const auto bound =
      BindModel(version, std::move(inputs->tensors), std::move(inputs->pictures), resources, work);
  if (!bound) return std::nullopt;
  const std::vector<TensorType>& types = *bound;
  for (const TensorType& type : types) work.reply_bytes += type.bytes();

  inference::ModelInferResponse header;
  header.set_model_name(request.model_name());
  header.set_model_version(version.version);
  header.set_id(request.id());
  work.reply_bytes += 3 * std::ssize(request.id());
  std::vector<Wanted> outputs = DecodeOutputs(request, interface, work, types, resources);
  for (const auto& [index, type, classes, rows, shared] : outputs) {
    auto& message = *header.add_outputs();
    const Interface::Port& port = interface.outputs[index];
    const Shape top = interface.batch_axis ? Shape{rows, classes} : Shape{classes};
    Describe(port.name, classes == 0 ? type : TensorType{type.dtype, top}, message);
    if (shared) shared->Describe(type.bytes(), *message.mutable_parameters());
    if (classes == 0) continue;
    message.set_datatype("BYTES");
    work.reply_bytes += 2 * rows * classes * (kClassBytes + LongestOf(port.labels)) +
                        type.elements() / std::max<int64_t>(rows, 1) * kSortBytes;
  }
  for (const Work::Extra& extra : work.extras)
    Describe(extra.name, extra.type, *header.add_outputs());
  InferWriter write = format(header, work.reply_bytes);
  CheckOutputBytes(work.reply_bytes);
  work.encode = [write = std::move(write), outputs = std::move(outputs), extras = work.extras,
                 &interface](std::span<const Buffer> buffers, const v1::Stats& /*stats*/) {
    std::vector<Reply> contents;
    for (const Wanted& output : outputs) {
      const Buffer& bytes = buffers[output.index];
      if (output.shared) {
        output.shared->Write(bytes.get(), output.type.bytes());
        contents.emplace_back();
      } else if (output.classes > 0) {
        contents.emplace_back(
            Classify(output, interface.outputs[output.index].labels, bytes.get()));
      } else {
        contents.emplace_back(bytes, output.type.bytes());
      }
    }
    for (const Work::Extra& extra : extras) contents.emplace_back(extra.bytes);
    return write(contents);
  };
  return work;
}

Decoded DecodeModelInfer(Request& request, Resources& resources) {
  return DecodeInfer(request, resources, [](const auto& header, int64_t& /*reply_bytes*/) {
    return [header = Reply(header)](std::span<const Reply> outputs) {
      Reply reply = header;
      for (const Reply& output : outputs) {
        reply.Add(inference::ModelInferResponse::kRawOutputContentsFieldNumber, output);
      }
      return reply;
    };
  });
}

}  // namespace convserve::wire
