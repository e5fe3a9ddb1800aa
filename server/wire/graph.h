#pragma once

#include <map>
#include <optional>
#include <string>

#include "convserve/v1/convserve.pb.h"
#include "kernels/graph/graph.h"
#include "server/wire/tensor.h"
#include "server/wire/work.h"

namespace convserve::wire {

struct CompiledGraph {
  std::shared_ptr<const Graph> graph;
  std::shared_ptr<const Ports> ports;
};

// A caller's graph, optimised, or as the store has it from an earlier call. Nothing if it needs
// more compiling than the resources allow. Takes the constants' bytes out of `message`. A refusal
// names the node.
std::optional<CompiledGraph> CompileGraph(v1::Graph& message,
                                          const std::map<std::string, Input>& inputs,
                                          Resources& resources);

}  // namespace convserve::wire
