#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <istream>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/models/onnx/ops.h"
#include "server/models/onnx/problems.h"

namespace convserve::onnx {

inline constexpr int64_t kOpenAxis = -1;

// An ONNX file with its weights read and hashed and its names resolved. It knows no sizes but those
// that the file declares, and holds no protobuf.
struct Network {
  using Slot = size_t;  // A name's number.

  struct Port {
    std::string name;
    Slot slot;
    Element element;         // 0 if an output declares none, or an input is refused
    Shape shape;             // with kOpenAxis
    std::string first_axis;  // its name, if it has one
  };

  struct Step {
    std::shared_ptr<const std::string> label;  // for messages
    Lowering lowering;                         // null if the node is refused
    std::vector<std::optional<Slot>> inputs;
    std::vector<std::optional<Slot>> outputs;
  };

  std::vector<std::string> names;  // by slot
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::pair<Slot, Literal>> initializers;
  std::map<std::string, size_t> defaults;  // the initializers that a call may replace, by name
  std::vector<Step> steps;                 // those that the outputs need, in running order
  bool gives_probabilities = false;        // The first output is a softmax's or a sigmoid's.
  // What we lack, as far as can be told without shapes. Import adds to these, and refuses.
  Problems problems;
};

struct Origin {
  std::filesystem::path path;  // External weights are looked for beside it.
  int64_t most_bytes = 0;      // of all weights together
  // Told of each file of external weights before it is opened.
  std::function<void(const std::filesystem::path&)> opening = [](const auto&) {};
};

// Refuses a file that is damaged or no graph, or whose weights are too many.
Network ReadNetwork(std::istream& bytes, const Origin& origin);

// Values for some of a network's `defaults`.
using Overrides = std::map<size_t, std::shared_ptr<const Constant>>;

struct Imported {
  // Its inputs and outputs are the network's, and contiguous. A bool output follows for each check.
  GraphPointer graph;
  std::vector<std::string> checks;  // what is wrong with a call if any element of that is true
  std::string unbatched;            // why there is no graph
};

// The network for inputs of these shapes. A refusal names every node that is at fault.
//
// With `for_one_sample`, axis 0 of each input counts the same samples. The graph is then for one of
// them and takes any number, or is null if the network does not treat them apart.
Imported Import(const Network& network, std::span<const Shape> shapes, const Overrides& overrides,
                bool for_one_sample, const Folder& folder);

}  // namespace convserve::onnx
