// Ops that cut axes, or add to them.

#include <algorithm>
#include <utility>

#include "server/models/onnx/ops.h"

namespace convserve::onnx {
namespace {

Lowering ReadPad(Attributes& attributes) {
  using enum PadMode;
  const auto mode = attributes.Choose<PadMode>(
      "mode",
      {{"constant", kConstant}, {"reflect", kReflect}, {"edge", kReplicate}, {"wrap", kCircular}});
  // These two were attributes before opset 11.
  return [mode, given = attributes.Take<Shape>("pads"),
          number = attributes.Float("value", 0)](Context& context) {
    GraphBuilder& builder = context.builder;
    const size_t rank = context.ShapeOf(0).size();
    const Shape pads = context.List(given, 1);
    const Shape axes = context.Has(3) ? FromTheStart(context.Integers(3), rank) : AllAxes(rank);
    CheckLength("pads", pads.size(), 2 * axes.size());
    Shape before(rank);
    Shape after(rank);
    for (size_t i = 0; i < axes.size(); ++i) {
      before[axes[i]] = pads[i];
      after[axes[i]] = pads[axes.size() + i];
    }
    if (context.Has(2)) context.NoteParameter(2);
    const ValueId value =
        context.Has(2) ? Reshaped(builder, context[2], {}) : AddScalar(builder, context[0], number);
    return Padded(builder, context[0], before, after, value, mode);
  };
}

Lowering ReadCenterCropPad(Attributes& attributes) {
  return [given = attributes.Take<Shape>("axes")](Context& context) {
    const Shape shape = context.ShapeOf(0);
    const Shape axes = FromTheStart(given.value_or(AllAxes(shape.size())), shape.size());
    const Shape sizes = context.Integers(1);
    CheckLength("shape", sizes.size(), axes.size());
    Shape before(shape.size());
    Shape after(shape.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t growth = sizes[i] - shape[axes[i]];
      before[axes[i]] = growth / 2;
      after[axes[i]] = growth - growth / 2;
      if (context.batching && context.batching->HoldsSamples(context[0], axes[i]))
        context.batching->Fail("works along the axis of samples");
    }
    return Padded(context.builder, context[0], before, after,
                  AddScalar(context.builder, context[0], 0));
  };
}

// The first three were attributes before opset 10.
Lowering ReadSlice(Attributes& attributes) {
  return
      [given_starts = attributes.Take<Shape>("starts"), given_ends = attributes.Take<Shape>("ends"),
       given_axes = attributes.Take<Shape>("axes")](Context& context) {
        const Shape shape = context.ShapeOf(0);
        const Shape starts = context.List(given_starts, 1);
        const Shape ends = given_ends ? *given_ends : context.Sizes(2);
        const bool counted = !given_ends && context.CountsSamples(context[2]);
        Shape axes = context.List(given_axes, 3);
        axes = FromTheStart(axes.empty() ? AllAxes(starts.size()) : axes, shape.size());
        const Shape steps = context.Has(4) ? context.Integers(4) : Shape(starts.size(), 1);
        CheckLength("starts", starts.size(), axes.size());
        CheckLength("ends", ends.size(), axes.size());
        CheckLength("steps", steps.size(), axes.size());

        ValueId x = context[0];
        bool ends_at_samples = false;
        for (size_t i = 0; i < axes.size(); ++i) {
          const int64_t size = shape[axes[i]];
          if (steps[i] == 0) Refuse("a step is 0");
          if (size == 0) continue;
          const int64_t step = std::clamp(steps[i], -size, size);
          const auto place = [&](int64_t index, int64_t least) {
            return std::clamp(Unwrapped(index, size), least, step > 0 ? size : size - 1);
          };
          const int64_t start = place(starts[i], 0);
          const int64_t count = std::max<int64_t>(
              (place(ends[i], step > 0 ? 0 : -1) - start + step + (step > 0 ? -1 : 1)) / step, 0);
          // A slice that takes all of this batch may still cut a larger one.
          const bool samples = context.batching && context.batching->HoldsSamples(x, axes[i]);
          const bool open_ended = ends[i] >= kMaxWindowValue || (counted && ends[i] == size);
          ends_at_samples |= samples && ends[i] == size;
          if (count != size || steps[i] != 1 || (samples && (starts[i] != 0 || !open_ended))) {
            x = Sliced(context.builder, x, axes[i], start, count, step);
          }
        }
        if (counted && !ends_at_samples) context.NoteParameter(2);
        return x;
      };
}

Lowering ReadSplit(Attributes& attributes) {
  const int64_t count = attributes.outputs;
  if (attributes.Integer("num_outputs", count) != count || count == 0)
    Refuse("num_outputs does not match the node's {} outputs", count);
  return [count, given_axis = attributes.Integer("axis", 0),
          given = attributes.Take<Shape>("split")](Context& context) {
    const int64_t axis = FromTheStart(given_axis, context.ShapeOf(0).size());
    const int64_t size = context.ShapeOf(0)[axis];
    Shape sizes = context.List(given, 1);
    if (sizes.empty()) {
      sizes.assign(count, (size + count - 1) / count);
      sizes.back() = size - (count - 1) * sizes[0];
    }
    CheckLength("split", sizes.size(), count);
    std::vector<ValueId> parts;
    int64_t start = 0;
    for (const int64_t part : sizes) {
      if (part < 0 || part > size - start) break;
      parts.push_back(
          Sliced(context.builder, context[0], axis, std::exchange(start, start + part), part));
    }
    if (start != size || parts.size() != sizes.size())
      Refuse("the parts, {}, do not make up {}", ToString(sizes), size);
    return parts;
  };
}

Lowering ReadConcat(Attributes& attributes) {
  return [given = attributes.Require<int64_t>("axis")](Context& context) {
    std::vector<ValueId> parts = {context[0]};
    size_t rank = context.ShapeOf(0).size();
    for (size_t i = 1; i < context.count(); ++i) {
      parts.push_back(context[i]);
      rank = std::max(rank, context.ShapeOf(i).size());
    }
    return Joined(context.builder, parts, FromTheStart(given, rank));
  };
}

}  // namespace

OpTable SlicingOps() {
  return {
      {"CenterCropPad", {2, ReadCenterCropPad}},
      {"Concat", {kMaxNodes, ReadConcat}},
      {"Pad", {4, ReadPad}},
      {"Slice", {5, ReadSlice}},
      {"Split", {2, ReadSplit}},
  };
}

}  // namespace convserve::onnx
