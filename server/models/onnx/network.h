#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/models/onnx/ops.h"

namespace convserve::onnx {

inline constexpr int64_t kOpenAxis = -1;

// An ONNX file with its weights read and hashed and its names resolved. It knows no sizes but those
// that the file declares, and holds no protobuf.
struct Network {
  using Slot = size_t;  // A name's number.

  struct Port {
    std::string name;
    Slot slot;
    Element element;  // 0 if an output declares none, or an input is refused
    Shape shape;      // with kOpenAxis
  };

  struct Step {
    std::string label;  // for messages
    Lowering lowering;  // null if the node is refused
    std::vector<std::optional<Slot>> inputs;
    std::vector<std::optional<Slot>> outputs;
  };

  std::vector<std::string> names;  // by slot
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::pair<Slot, Literal>> initializers;
  std::vector<Step> steps;  // in running order
  // What we lack, as far as can be told without shapes. Import adds to these, and refuses.
  std::vector<std::string> problems;
};

// Reads the model in `bytes`. Its external weights are looked for beside `path`. Refuses a file
// that is damaged or no graph, or whose weights are past `most_bytes`.
Network ReadNetwork(std::istream& bytes, const std::filesystem::path& path, int64_t most_bytes);

struct Imported {
  std::shared_ptr<const Graph> graph;  // Its inputs and outputs are the network's, and contiguous.
  // Of the numbers that shape arithmetic computed with. Where this and the graph's digest are equal
  // for two batch sizes, the batch size was only passed along, so the graph is right for any.
  Digest arithmetic;
  // Whether axis 0 of each input and output counts independent samples.
  bool has_samples;
};

// The network for inputs of these shapes. A refusal names every node that is at fault.
// `most_bytes` bounds what is computed from constants.
Imported Import(const Network& network, std::span<const Shape> shapes, int64_t most_bytes);

}  // namespace convserve::onnx
