#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convserve/access.h"
#include "convserve/error.h"
#include "convserve/options.h"
#include "convserve/tensor.h"

namespace convserve::client {

// Where a call's time went. The last three stages are those of the batch that it ran in.
struct Stats {
  int64_t batch_size;
  std::string device;
  double queue_seconds;
  double prepare_seconds;
  double upload_seconds;
  double compute_seconds;
  double download_seconds;
  std::string model_version = {};  // the one that answered, if the call ran a model
};

struct Result {
  Tensor output;
  Stats stats;
};

using NamedTensors = std::map<std::string, Tensor>;

struct RunResult {
  NamedTensors outputs;
  Stats stats;
};

// An input or output of a model. An axis of any size is -1.
struct TensorSpec {
  std::string name;
  Dtype dtype;
  Shape shape;
};

std::string ToString(const TensorSpec& spec);  // input: float32 [-1, 3, 224, 224]

struct Model {
  std::string name;
  std::string version;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  bool batched;
  std::string error;  // why no version serves, or empty
  std::string unbatched_reason;
  // Each version that serves, from the highest, and then each refusal, with its `error`.
  std::vector<Model> versions = {};
  std::map<std::string, std::string> preparation = {};  // of its pictures; empty if it takes none
  std::string scores =
      {};  // what turns its first output into probabilities: softmax, sigmoid or none
};

struct Class {
  int64_t index;
  std::string label;  // empty if the model has none
  double score;       // a probability
};

struct ClassifyOptions {
  int top = 5;
  std::string version = {};  // empty for the highest that serves
};

struct ServerInfo {
  std::string version;
  std::string device;
  std::string device_description;
  std::string cpu_fallback_reason;
  int64_t max_batch;
  double max_batch_delay_seconds;
  int64_t memory_limit_bytes;
  int64_t max_request_bytes;
  int64_t max_output_bytes;
};

// For a whole call, retries included. Unset means no limit.
using Timeout = std::optional<std::chrono::duration<double>>;

// A call's share of a busy server.
enum class Priority { kHigh, kNormal, kLow };

class Connection;

// Connects on the first call. Threads may share a client, and its copies share its connections.
//
// Calls block, and throw Error on failure. A call that finds a server overloaded or absent tries
// the others, then backs off and tries again, for about a second and a half in all.
class Client {
 public:
  // `addresses` is HOST:PORT or unix:PATH, or several with commas between. Calls are spread over
  // them, and over all the addresses that each host name has.
  explicit Client(const std::string& addresses = "localhost:50051", const Access& access = {});
  // For the `convserve` command, which alone can make a Connection.
  explicit Client(std::shared_ptr<const Connection> connection);

  // A client with the same connections, whose calls have this priority.
  [[nodiscard]] Client WithPriority(Priority priority) const;

  ServerInfo Info(Timeout timeout = {}) const;
  // Whether the server is ready: false while it starts or stops, or lacks a model that it began
  // with.
  bool Health(Timeout timeout = {}) const;

  // Stores `tensor`, and returns it with its id. Calls send that id in place of the bytes, and
  // fall back on the bytes if the server lacks them.
  [[nodiscard]] Tensor Put(const Tensor& tensor, Timeout timeout = {}) const;

  Result Conv2d(const Tensor& input, const Tensor& weight, const Conv2dOptions& options = {},
                Timeout timeout = {}) const;
  Result QuantizedConv2d(const Tensor& input, const Tensor& weight,
                         const QuantizedConv2dOptions& options = {}, Timeout timeout = {}) const;
  Result Unfold(const Tensor& input, const UnfoldOptions& options, Timeout timeout = {}) const;
  Result Fold(const Tensor& input, const FoldOptions& options, Timeout timeout = {}) const;
  Result Pad(const Tensor& input, const PadOptions& options, Timeout timeout = {}) const;
  Result Clone(const Tensor& input, const CloneOptions& options, Timeout timeout = {}) const;
  Result Activation(const Tensor& input, const ActivationFunction& function,
                    const ActivationOptions& options = {}, Timeout timeout = {}) const;
  Result ActivationBackward(const Tensor& grad, const Tensor& input,
                            const ActivationFunction& function,
                            const ActivationBackwardOptions& options = {},
                            Timeout timeout = {}) const;

  // The server's models, by name, with those that failed to load.
  std::vector<Model> Models(Timeout timeout = {}) const;
  RunResult Run(const std::string& model, const NamedTensors& inputs, Timeout timeout = {}) const;
  // An empty version means the highest that serves, as in Run.
  RunResult RunVersion(const std::string& model, const std::string& version,
                       const NamedTensors& inputs, Timeout timeout = {}) const;
  // The likeliest classes of a JPEG, PNG or WebP file, given as its bytes.
  std::vector<Class> Classify(const std::string& model, const std::string& picture,
                              const ClassifyOptions& options = {}, Timeout timeout = {}) const;
  // The names of the classes of the model's first output, by index.
  std::map<int64_t, std::string> Labels(const Model& model, Timeout timeout = {}) const;

 private:
  std::shared_ptr<const Connection> connection_;
};

}  // namespace convserve::client
