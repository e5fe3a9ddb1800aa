#pragma once

#include <cstdint>
#include <vector>

#include "kernels/graph/graph.h"
#include "kernels/runtime/backend.h"

namespace convserve {

// A graph's structure compiled for one stream and a number of rows. It holds no constants, so new
// weights need no new plan.
//
// Its arena holds the steps' scratch, then the intermediates, which share memory when their
// lifetimes allow, then the inputs and outputs. The last
// part is not needed when the steps can work on a caller's own memory.
struct Plan {
  std::vector<Step> steps;          // one for each node; empty for one that only renames
  std::vector<Digest> packing_ids;  // one for each node: names the packing, less the constants
  std::vector<ValueId> homes;       // one for each value: the value whose memory it is in
  std::vector<int64_t> offsets;     // one for each value; used for homes, except constants
  int64_t inner_bytes = 0;          // of the arena without inputs and outputs
  int64_t arena_bytes = 0;
  int64_t packed_bytes = 0;
  int64_t rows = 0;

  bool outdated() const;  // if a step is
};

// Nodes that are alike share what their step holds, such as generated code. Refuses a graph that
// has more than `most_layers` different steps with weights.
Plan Compile(const Graph& graph, int64_t rows, Stream& stream, int64_t most_layers = INT64_MAX);

}  // namespace convserve
