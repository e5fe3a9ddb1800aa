#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "convserve/v1/convserve.pb.h"
#include "kernels/graph/graph.h"
#include "kernels/tensor/error.h"
#include "server/models/models.h"
#include "server/pipeline/tensor_store.h"
#include "server/scheduler/slow_lane.h"
#include "server/wire/reply.h"

namespace convserve::wire {

// What decoding may look up or change.
struct Resources {
  TensorStore& store;
  const Models& models;
  int64_t folded_bytes = 0;  // the most that nodes which read only constants may make
  int64_t max_batch = 1;
  bool may_be_slow = true;  // or else decoding throws NeedsSlowLane

  // Call it before rewriting this many bytes of constants.
  void CheckQuick(int64_t bytes) const {
    constexpr int64_t kAboutAMillisecond = 256 << 10;
    if (!may_be_slow && bytes > kAboutAMillisecond) throw NeedsSlowLane();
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

  // Refuses a call that has failed a check.
  Reply Finish(std::span<const Buffer> outputs, const v1::Stats& stats) const {
    for (const auto& [output, bytes, fault] : checks) {
      const std::span flags(outputs[output].get(), bytes);
      if (std::ranges::count(flags, std::byte{0}) != bytes) Refuse("{}", fault);
    }
    return encode(outputs, stats);
  }
};

// For a request that has nothing to compute.
inline Work Answer(const google::protobuf::MessageLite& response) {
  return {.encode = [reply = Reply(response)](auto, const auto&) { return reply; }};
}

}  // namespace convserve::wire
