// Requests that differ in one field never wrongly share a batch, a plan or packed weights. The
// fields come from the contract's descriptors, so a new one is tested as soon as it is declared.

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "kernels/cpu/backend.h"
#include "kernels/runtime/runner.h"
#include "kernels/tensor/error.h"
#include "server/wire/methods.h"

namespace convserve::testing {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;
using Texts = std::vector<std::string>;
using Request = std::unique_ptr<pb::Message>;

// Valid requests, less the tensors' numbers. Each field must be able to vary in one of its op's.
Texts Bases(std::string_view op) {
  const std::string image = "input { shape: [2, 2, 5, 6] } ";
  const std::string weights = "weight { shape: [2, 2, 2, 2] } bias { shape: 2 } ";
  const std::string integers =
      "input { dtype: DTYPE_UINT8 shape: [2, 2, 5, 6] } "
      "weight { dtype: DTYPE_INT8 shape: [2, 2, 2, 2] } bias { dtype: DTYPE_INT32 shape: 2 } ";
  const auto with_activations = [](const std::string& tensors) {
    Texts bases;
    for (const char* name : {"relu", "leaky_relu", "selu", "softplus", "hardtanh", "gelu"}) {
      bases.push_back(
          fmt::format("{} attributes {{ activation {{ name: '{}' }} }}", tensors, name));
    }
    return bases;
  };
  if (op == "activation") return with_activations(image);
  if (op == "activation_backward") return with_activations("grad { shape: [2, 2, 5, 6] } " + image);
  if (op == "clone") return {image};
  if (op == "pad") return {image + "attributes { left: 2 }"};
  if (op == "unfold") return {image + "attributes { kernel_size: 2 }"};
  // With a long stride, several geometries take the same columns.
  if (op == "fold") {
    return {"input { shape: [2, 12, 4] } attributes { kernel_size: 2 stride: 8 output_size: 13 }"};
  }
  if (op == "quantized_conv2d") {
    return {integers, integers + "attributes { x_scale: 0.5 w_scale: 0.5 y_scale: 2 }"};
  }
  if (op != "conv2d") return {};
  Texts bases = with_activations(image + weights);
  bases.push_back(image + weights + "attributes { padding: 2 }");
  return bases;
}

// The same for an op that only graphs have, given the name of its field in Node.
Texts NodeBases(const std::string& op) {
  const auto graph = [&](const char* attributes, const char* operands = "",
                         const char* w = nullptr) {
    return fmt::format(
        "inputs {{ key: 'x' value {{ shape: [2, 2, 5, 6] }} }} graph {{ outputs: 'y' "
        "nodes {{ name: 'y' inputs: ['x'{}] {} {{ {} }} }} {} }}",
        operands, op, attributes,
        w ? fmt::format("constants {{ key: 'w' value {{ shape: {} }} }}", w) : "");
  };
  if (op.ends_with("pool2d")) return {graph("kernel_size: 2"), graph("kernel_size: 2 padding: 1")};
  if (op == "batch_norm") return {graph("", ", 'w', 'w', 'w', 'w'", "2")};
  if (op == "linear") return {graph("", ", 'w'", "[3, 6]")};
  if (op == "concat") return {graph("", ", 'x'")};
  if (op == "reshape") return {graph("shape: [0, -1]")};
  if (op == "resize")
    return {graph("size: 7 mode: RESIZE_MODE_BILINEAR"), graph("scale_factor: 2")};
  return {graph("")};
}

Texts ValuesOf(const Field& field) {
  Texts values;
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL: return {"true", "false"};
    case Field::CPPTYPE_STRING: return {"'tanh'", "'elu'", "'celu'", "'relu6'"};
    case Field::CPPTYPE_ENUM:
      for (int i = 0; i < field.enum_type()->value_count(); ++i) {
        values.push_back(field.enum_type()->value(i)->name());
      }
      return values;
    case Field::CPPTYPE_FLOAT:
    case Field::CPPTYPE_DOUBLE: values = {"0", "-0.0", "0.25", "3"}; break;
    default: values = {"0", "1", "2", "3", "7", "12"};
  }
  if (field.is_repeated()) {
    values.insert(values.end(), {"[1, 2]", "[2, 1]", "[1, 0, 0, 0]", "[0, 1, 0, 0]", "[0, 0, 1, 0]",
                                 "[0, 0, 0, 1]", "[2, 2, 6, 5]", "[2, 2, 1, 4]"});
  }
  return values;
}

// One field's change. `path` leads to it from the request.
struct Change {
  std::vector<const Field*> path;
  std::string value;

  std::string name() const {
    std::string name;
    for (const Field* field : path) name += (name.empty() ? "" : ".") + field->name();
    return name;
  }
};

void ListChanges(const pb::Descriptor& type, const Change& prefix, std::vector<Change>& changes) {
  for (int i = 0; i < type.field_count(); ++i) {
    const Field& field = *type.field(i);
    if (&type == v1::Tensor::descriptor() && field.number() >= v1::Tensor::kDataFieldNumber)
      continue;
    Change change = prefix;
    change.path.push_back(&field);
    if (field.message_type() != nullptr) {
      ListChanges(*field.message_type(), change, changes);
      continue;
    }
    for (const std::string& value : ValuesOf(field)) changes.push_back({change.path, value});
  }
}

void Apply(const Change& change, pb::Message* message) {
  for (const Field* field : std::span(change.path).first(change.path.size() - 1)) {
    const pb::Reflection& reflection = *message->GetReflection();
    message = field->is_repeated() ? reflection.MutableRepeatedMessage(message, field, 0)
                                   : reflection.MutableMessage(message, field);
  }
  message->GetReflection()->ClearField(message, change.path.back());
  ASSERT_TRUE(
      pb::TextFormat::MergeFromString(change.path.back()->name() + ": " + change.value, message));
}

// Gives each tensor its numbers, with one more in the last of the tensor named `altered`.
void Fill(pb::Message& request, const std::string& altered) {
  const auto fill = [&](const std::string& name, v1::Tensor& tensor) {
    int64_t count = 1;
    for (const int64_t axis : tensor.shape()) count *= axis;
    std::mt19937 random(name[0]);
    const int least = tensor.dtype() == v1::DTYPE_UINT8 || name == "w" ? 1 : -4;
    for (int64_t i = 1; i <= count; ++i) {
      tensor.add_values(least + static_cast<int>(random() % 9) + (name == altered && i == count));
    }
  };
  if (auto* run = dynamic_cast<v1::RunRequest*>(&request)) {
    for (auto& [name, tensor] : *run->mutable_inputs()) fill(name, tensor);
    for (auto& [name, tensor] : *run->mutable_graph()->mutable_constants()) fill(name, tensor);
    return;
  }
  std::vector<const Field*> fields;
  request.GetReflection()->ListFields(request, &fields);
  // Two groups take the same weights as one only from twice the channels.
  const bool grouped = request.ShortDebugString().find("groups: 2") != std::string::npos;
  for (const Field* field : fields) {
    pb::Message* part = request.GetReflection()->MutableMessage(&request, field);
    if (auto* tensor = dynamic_cast<v1::Tensor*>(part)) {
      if (grouped && field->name() == "input") tensor->set_shape(1, 4);
      fill(field->name(), *tensor);
    }
  }
}

Runner FreshRunner() { return {cpu::MakeBackend(1), {1 << 24, 1 << 24}}; }

// The output's bytes when the work's rows run as rows of `graph`.
std::string Run(Runner& runner, const Graph& graph, const wire::Work& work) {
  std::vector<const std::byte*> inputs;
  inputs.reserve(work.inputs.size());
  for (const auto& input : work.inputs) {
    inputs.push_back(reinterpret_cast<const std::byte*>(input->data()));
  }
  std::string output(graph.RowBytes(graph.outputs[0]) * work.rows, '\0');
  auto* to = reinterpret_cast<std::byte*>(output.data());
  const Piece piece{inputs, {&to, 1}, 0, work.rows};
  runner.Run(graph, {&piece, 1});
  return output;
}

// One worker's life: each request meets the plans, packed weights and queues of those before it.
class Worker {
 public:
  explicit Worker(const wire::Method& method) : method_(method) {}

  // Checks the request, and returns its queue, or nothing if it is refused or empty.
  std::optional<Digest> Serve(const pb::Message& request) {
    const std::string bytes = request.SerializeAsString();
    pb::io::ArrayInputStream stream(bytes.data(), std::ssize(bytes));
    const Models models;
    wire::Subject subject;
    wire::Resources resources{store_, models, subject};
    wire::Work work;
    try {
      work = method_.Parse(stream, resources).value_or(wire::Work{});
    } catch (const Error&) {
      return std::nullopt;
    }
    if (work.rows == 0) return std::nullopt;
    // A batch runs as its first request's graph.
    const Graph& first = *queues_.try_emplace(work.graph->digest, work.graph).first->second;
    Runner fresh = FreshRunner();
    EXPECT_TRUE(Run(runner_, first, work) == Run(fresh, *work.graph, work))
        << request.ShortDebugString();
    return work.graph->digest;
  }

 private:
  const wire::Method& method_;
  TensorStore store_{1 << 24};
  Runner runner_ = FreshRunner();
  std::map<Digest, std::shared_ptr<const Graph>> queues_;
};

// Makes each change to each base, and alters each of the named constants.
void CheckNearTwins(const wire::Method& method, const Texts& bases,
                    const std::vector<Change>& changes, const Texts& constants) {
  // An attribute that never changes the queue has been dropped on its way to the digest.
  std::set<std::string> inert;
  for (const Change& change : changes) {
    if (change.path[0]->message_type() != v1::Tensor::descriptor()) inert.insert(change.name());
  }
  const pb::Message& prototype = method.request();
  for (const std::string& base : bases) {
    Worker worker(method);
    const auto serve = [&](const Change* change, const std::string& altered = "") {
      const Request request(prototype.New());
      EXPECT_TRUE(pb::TextFormat::ParseFromString(base, request.get()));
      if (change != nullptr) Apply(*change, request.get());
      Fill(*request, altered);
      return worker.Serve(*request);
    };
    const std::optional<Digest> queue = serve(nullptr);
    ASSERT_TRUE(queue) << base;
    for (const Change& change : changes) {
      if (const auto its = serve(&change); its && its != queue) inert.erase(change.name());
    }
    for (const char* input : {"input", "grad", "x"}) EXPECT_EQ(serve(nullptr, input), queue);
    for (const std::string& constant : constants) EXPECT_NE(serve(nullptr, constant), queue);
  }
  EXPECT_EQ(inert, std::set<std::string>{});
}

TEST(Sharing, ARequestGivesTheSameBytesAfterAndBesideItsNearTwinsAsAlone) {
  std::set<const pb::Descriptor*> tested;
  for (const wire::Method& method : wire::Methods()) {
    const pb::Descriptor& type = *method.request().GetDescriptor();
    const Field* attributes = type.FindFieldByName("attributes");
    if (attributes == nullptr) continue;
    SCOPED_TRACE(method.op);
    std::vector<Change> changes;
    ListChanges(type, {}, changes);
    CheckNearTwins(method, Bases(method.op), changes,
                   type.FindFieldByName("weight") ? Texts{"weight", "bias"} : Texts{});
    tested.insert(attributes->message_type());
  }

  const wire::Method& run = *std::ranges::find(wire::Methods(), "run", &wire::Method::op);
  const pb::OneofDescriptor& ops = *v1::Node::descriptor()->FindOneofByName("op");
  for (int i = 0; i < ops.field_count(); ++i) {
    const Field* op = ops.field(i);
    if (tested.contains(op->message_type()) || op->message_type()->field_count() == 0) continue;
    SCOPED_TRACE(op->name());
    const Change node{{v1::RunRequest::descriptor()->FindFieldByName("graph"),
                       v1::Graph::descriptor()->FindFieldByName("nodes"), op}};
    std::vector<Change> changes;
    ListChanges(*op->message_type(), node, changes);
    // The server refuses it there.
    std::erase_if(changes, [](const Change& change) {
      return change.name().ends_with("max_pool2d.count_include_pad");
    });
    const bool weighted = op->name() == "linear" || op->name() == "batch_norm";
    CheckNearTwins(run, NodeBases(op->name()), changes, weighted ? Texts{"w"} : Texts{});
  }
}

}  // namespace
}  // namespace convserve::testing
