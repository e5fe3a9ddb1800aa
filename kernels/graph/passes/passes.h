#pragma once

// Rewrites that leave a graph's inputs and outputs as they are, and its results the same but for
// rounding. Each takes time in proportion to the graph's size. Constants are folded earlier, by
// GraphBuilder.

#include <array>
#include <memory>
#include <string_view>

#include "kernels/graph/graph.h"

namespace convserve {

// Turns x * sigmoid(x) into silu, and the usual spellings of gelu, hardswish, mish and layer norm
// into those.
GraphPointer RecogniseActivations(const Graph& graph);

// Runs each product with a constant matrix as a 1 x 1 convolution, and moves the bias, residual and
// activation that follow to where they can be fused into it.
GraphPointer MultiplyByWeights(const Graph& graph);

// Folds batch norm, and adding or multiplying by a constant for each channel, into the weight and
// bias of the convolution before.
GraphPointer FoldIntoWeights(const Graph& graph);

// Keeps images channels-last from the first convolution on, so that layouts change only at the
// graph's edges and before a reshape.
GraphPointer KeepChannelsLast(const Graph& graph);

// Fuses residual additions into convolutions, and activations into those and batch norm.
GraphPointer Fuse(const Graph& graph);

// Those five, in that order.
GraphPointer Optimise(const Graph& graph);

// How much exactness a model may trade for speed.
enum class Precision {
  kExact,    // none: every op keeps its documented bound
  kFast,     // TF32, Winograd, a second rounding in fused steps, and a fused relu that loses NaN
  kFloat16,  // the same, and float32 between the inputs and the outputs becomes float16
};
inline constexpr std::array<std::string_view, 3> kPrecisionNames = {"exact", "fast", "float16"};

// Grants what `precision` allows. Refuses a constant that float16 should hold and cannot.
GraphPointer WithPrecision(const Graph& graph, Precision precision);

// Turns all that happens to a uint8 picture on its way to a convolution (a cast, arithmetic for
// each channel, a change of layout, channel padding) into one Lookup. `folder` computes its table.
GraphPointer LookUpPictures(const Graph& graph, PictureDepth depth, const Folder& folder);

}  // namespace convserve
