#pragma once

// Rewrites that leave a graph's inputs and outputs as they are, and its results the same but for
// rounding. Each takes time in proportion to the graph's size. Constants are folded earlier, by
// GraphBuilder.

#include <memory>

#include "kernels/graph/graph.h"

namespace convserve {

using GraphPointer = std::shared_ptr<const Graph>;

// Turns x * sigmoid(x) into silu, and the usual spellings of hardswish and mish into those.
GraphPointer RecogniseActivations(const Graph& graph);

// Folds batch norm, and adding or multiplying by a constant for each channel, into the weight and
// bias of the convolution before.
GraphPointer FoldIntoWeights(const Graph& graph);

// Keeps images channels-last from the first convolution on, so that layouts change only at the
// graph's edges and before a reshape.
GraphPointer KeepChannelsLast(const Graph& graph);

// Fuses residual additions into convolutions, and activations into those and batch norm.
GraphPointer Fuse(const Graph& graph);

// All of them, in that order.
GraphPointer Optimise(const Graph& graph);

}  // namespace convserve
