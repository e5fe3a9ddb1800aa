#pragma once

#include <functional>
#include <optional>
#include <string>

#include "server/models/onnx/attributes.h"
#include "server/models/onnx/context.h"

namespace convserve::onnx {

// The attributes of a window with one spatial axis or two. One runs as the width of an image whose
// height is 1.
struct Sliding {
  explicit Sliding(Attributes& attributes);

  // Refuses an input whose spatial axes are not these.
  ValueId AsImage(Context& context, ValueId x) const;
  // The same, and refuses a weight that varies or is not of `kernel_shape`.
  ValueId AsFilters(Context& context, ValueId weight) const;

  // A list with an entry for each spatial axis, or several such lists in a row.
  std::optional<Shape> TakeList(Attributes& attributes, const std::string& name, size_t lists,
                                int64_t for_height);
  std::optional<Extent> TakeExtent(Attributes& attributes, const std::string& name);

  size_t axes = 0;  // 0 if no attribute tells
  std::optional<Extent> kernel;
  Window window;
};

// An image, with no height again if `like` had none.
ValueId Like(GraphBuilder& builder, ValueId image, ValueId like);

// These read the attributes of Conv and of the pools, for whichever tensors the ops give them.
using ConvolutionLowering =
    std::function<ValueId(Context&, ValueId x, ValueId weight, std::optional<ValueId> bias)>;
ConvolutionLowering ReadConvolution(Attributes& attributes);
std::function<ValueId(Context&, ValueId x)> ReadPool(Attributes& attributes, PoolKind kind);

}  // namespace convserve::onnx
