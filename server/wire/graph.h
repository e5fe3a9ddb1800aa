#pragma once

#include <map>
#include <string>

#include "convserve/v1/convserve.pb.h"
#include "kernels/graph/graph.h"
#include "server/wire/tensor.h"
#include "server/wire/work.h"

namespace convserve::wire {

// A caller's graph, as it was sent. Its inputs are in the order in which it first reads them, so
// that graphs which differ only in names are equal.
struct DecodedGraph {
  std::shared_ptr<const Graph> graph;
  std::vector<std::string> input_names;
};

// Takes the constants' bytes out of `message`. A refusal names the node.
DecodedGraph DecodeGraph(v1::Graph& message, const std::map<std::string, Input>& inputs,
                         Resources& resources);

}  // namespace convserve::wire
