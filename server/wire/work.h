#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convserve/v1/convserve.pb.h"
#include "kernels/graph/graph.h"
#include "kernels/tensor/error.h"
#include "server/models/repository.h"
#include "server/wire/reply.h"
#include "server/wire/tensor_store.h"

namespace convserve::wire {

// What a request says of itself. Decoding notes it first, so it is known of one that is refused.
struct Subject {
  static constexpr size_t kLongest = 128;  // of the model's name, and of an id in the log

  std::string model;
  std::string id;
  Queueing queueing = {};
  // What a call that runs a model has found. Without a version, the meter is the name's.
  std::shared_ptr<const ModelVersion> version = nullptr;
  std::shared_ptr<ModelMeter> meter = nullptr;
  int64_t samples = 1;
};

class Regions;

// What decoding may look up or change.
struct Resources {
  TensorStore& store;
  const Models& models;
  Subject& subject;
  int64_t folded_bytes = 0;  // the most that nodes which read only constants may make
  bool model_control = false;
  bool may_compile = true;     // or do other slow work
  Regions* regions = nullptr;  // null without --shared-memory

  // Whether decoding may go on to rewrite this many bytes.
  bool Affords(int64_t bytes) const {
    constexpr int64_t kAboutAMillisecond = 256 << 10;
    return may_compile || bytes <= kAboutAMillisecond;
  }

  // The most bytes that it may bring in beyond the request's own. No pool counts those until the
  // call's tensors are, so only a call that has the compiler's turn may bring many.
  int64_t MostToBring() const {
    return may_compile ? folded_bytes : std::min<int64_t>(folded_bytes, 16 << 10);
  }
};

// A request, decoded and found valid.
struct Work {
  std::shared_ptr<const Graph> graph;  // null if there is nothing to compute
  int64_t rows = 0;
  std::vector<std::shared_ptr<const std::string>> inputs;  // in the graph's order
  int64_t request_bytes = 0;  // of the tensors that the request keeps alive
  int64_t reply_bytes = 0;    // of the outputs, and of what `encode` allocates
  std::function<Reply(std::span<const Buffer> outputs, const v1::Stats& stats)> encode;

  // An output of the graph that is for us alone. If any of its bytes is not 0, the call has a
  // fault.
  struct Check {
    size_t output;
    int64_t bytes;
    std::string fault;
  };
  std::vector<Check> checks = {};

  // Slow steps that make some of `inputs`, and the memory that they hold until they have run.
  std::vector<std::function<void()>> fills = {};
  int64_t fill_bytes = 0;

  // An output that is known before the graph runs.
  struct Extra {
    std::string name;
    TensorType type;
    std::string bytes;
  };
  std::vector<Extra> extras = {};

  std::optional<Repository::Order> order = {};  // to be carried out before the reply

  // Refuses a call that has failed a check.
  Reply Finish(std::span<const Buffer> outputs, const v1::Stats& stats) const {
    for (const auto& [output, bytes, fault] : checks) {
      const std::span flags(outputs[output].get(), bytes);
      if (std::ranges::count(flags, std::byte{0}) != bytes) Refuse("{}", fault);
    }
    return encode(outputs, stats);
  }
};

// Empty if the request needs compiling, and the resources did not allow that.
using Decoded = std::optional<Work>;

// For a request that has nothing to compute.
inline Work Answer(const google::protobuf::MessageLite& response) {
  return {.encode = [reply = Reply(response)](auto, const auto&) { return reply; }};
}

}  // namespace convserve::wire
