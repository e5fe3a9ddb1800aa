#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/runtime/runner.h"

namespace convserve {

// Seeded inputs for one sample of a graph, or for all of it if it has no samples. Floats lie from 0
// up to 1, and integers cover 8 bits.
class Sample {
 public:
  // What one copy of the sample gave: the bytes of each output.
  using Outputs = std::vector<std::string>;

  // With a `nudge`, each number is off by that share of itself, up or down.
  explicit Sample(const Graph& graph, double nudge = 0);

  static int64_t Rows(const Graph& graph) {
    return graph.reach == Reach::kSample ? 1 : graph.rows();
  }
  static TensorType TypeOf(const Graph& graph, ValueId value) {
    return graph.TypeAt(value, Rows(graph));
  }
  // Of its inputs and outputs.
  static int64_t Bytes(const Graph& graph);

  // Runs a batch of `copies` through `graph`, which has the inputs that this was made for.
  std::vector<Outputs> Run(Runner& runner, const Graph& graph, int64_t copies = 1) const;

 private:
  std::vector<std::string> inputs_;
};

}  // namespace convserve
