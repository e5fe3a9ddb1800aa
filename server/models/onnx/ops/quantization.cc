// Quantizing and dequantizing, and the ops that do both around another.

#include <algorithm>

#include "server/models/onnx/ops.h"
#include "server/models/onnx/quantized.h"
#include "server/models/onnx/windows.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

// The scale and the zero point are inputs `first` and `first + 1`.
Quantization ParametersAt(const Context& context, size_t first, int64_t axis = 1) {
  return {context[first], context.Optional(first + 1), axis};
}

// Input `input`, whose parameters follow it.
ValueId Floats(Context& context, size_t input, int64_t axis = 1) {
  return Dequantize(context, context[input], ParametersAt(context, input + 1, axis));
}

// With the parameters from input `first` on. The dtype is that of input `like`, by default.
ValueId Levels(Context& context, ValueId x, size_t first, size_t like = 0) {
  return Quantize(context, x, ParametersAt(context, first), context.DTypeOf(like));
}

std::optional<DType> TakeOutputDType(Attributes& attributes) {
  const int64_t given = attributes.Integer("output_dtype", 0);
  return given == 0 ? std::nullopt : std::optional(RequireDType(given));
}

OpReader Linear(bool quantizes) {
  return {3, [quantizes](Attributes& attributes) -> Lowering {
            attributes.Discard({"saturate"});
            attributes.RequireZero("precision");
            return [quantizes, dtype = TakeOutputDType(attributes),
                    axis = attributes.Integer("axis", 1),
                    block = attributes.Integer("block_size", 0)](Context& context) {
              const Quantization how{context[1], context.Optional(2), axis, block};
              return quantizes ? Quantize(context, context[0], how, dtype.value_or(DType::kUInt8))
                               : Dequantize(context, context[0], how, dtype);
            };
          }};
}

Outputs DynamicQuantize(Context& context) {
  GraphBuilder& builder = context.builder;
  const ValueId x = context[0];
  const auto number = [&](double value) { return AddScalar(builder, x, value); };
  const auto end = [&](ReduceKind kind, ElementwiseKind with_zero) {
    return Applied(
        builder, with_zero,
        {Reshaped(builder, Reduced(builder, kind, x, AllAxes(context.ShapeOf(0).size())), {}),
         number(0)});
  };
  const ValueId low = end(ReduceKind::kMin, kMin);
  const ValueId range = Applied(builder, kSubtract, {end(ReduceKind::kMax, kMax), low});
  const ValueId scale = Applied(builder, kSelect,
                                {Applied(builder, kEqual, {range, number(0)}), number(1),
                                 Applied(builder, kDivide, {range, number(255)})});
  const ValueId zero = Quantize(context, Applied(builder, kAbs, {low}), {scale});
  return std::vector{Quantize(context, x, {scale, zero}), scale, zero};
}

// An int32 bias is on the scale of the sums, which is that of inputs 1 and 4 together.
std::optional<ValueId> Bias(Context& context, size_t input) {
  if (!context.Has(input)) return {};
  GraphBuilder& builder = context.builder;
  const ValueId scale =
      Applied(builder, kMultiply, {Widened(builder, context[1]), Widened(builder, context[4])});
  return Dequantize(context, context[input], {scale, {}, -1}, builder.type(context[1]).dtype);
}

Lowering ReadQLinearConv(Attributes& attributes) {
  return [convolve = ReadConvolution(attributes)](Context& context) {
    const ValueId x = Floats(context, 0);
    const ValueId weight = Floats(context, 3, 0);
    return Levels(context, convolve(context, x, weight, Bias(context, 8)), 6);
  };
}

Outputs QLinearMatMul(Context& context) {
  const auto floats = [&](size_t input, int64_t axis) {
    return Dequantize(
        context, context[input],
        {Widened(context.builder, context[input + 1]), context.Optional(input + 2), axis});
  };
  const ValueId a = floats(0, -2);
  return Levels(context, MatrixProduct(context, a, floats(3, -1)), 6);
}

// With no scale for its output, that is float.
Lowering ReadQGemm(Attributes& attributes) {
  attributes.RequireZero("transA");
  if (attributes.Float("alpha", 1) != 1) Refuse("only an alpha of 1 is supported");
  return [transposed = attributes.Integer("transB", 0) != 0](Context& context) {
    const ValueId a = Floats(context, 0);
    const ValueId b = Floats(context, 3, transposed ? 0 : 1);
    const ValueId y = MatrixProduct(context, a, b, transposed, Bias(context, 6));
    return context.Has(7) ? Levels(context, y, 7) : y;
  };
}

Lowering ReadConvInteger(Attributes& attributes) {
  return
      [sliding = Sliding(attributes), groups = attributes.Integer("group", 1)](Context& context) {
        const auto zero_points = [&](size_t input) {
          const Shape given = context.List({}, input);
          std::vector<int32_t> list(given.begin(), given.end());
          list.resize(std::max<size_t>(list.size(), 1));
          return list;
        };
        const QuantizedConv2d op{{sliding.window, groups}, zero_points(2)[0], zero_points(3)};
        const ValueId image = sliding.AsImage(context, context[0]);
        return Like(context.builder,
                    context.builder.AddNode(op, {image, sliding.AsFilters(context, context[1])}),
                    context[0]);
      };
}

Outputs MatMulInteger(Context& context) {
  GraphBuilder& builder = context.builder;
  const auto zero = [&](size_t input) {
    return context.Has(input) ? context[input] : AddScalar(builder, context[input - 2], 0);
  };
  // A list for the first has an entry for each row.
  const Shape given = builder.type(zero(2)).shape;
  const ValueId rows =
      given.size() == 1 ? Reshaped(builder, zero(2), given[0] == 1 ? Shape{} : Shape{given[0], 1})
                        : zero(2);
  return IntegerProduct(builder, context[0], rows, context[1], zero(3));
}

OpReader OfTwo(ElementwiseKind kind) {
  return Plain(8, [kind](Context& context) {
    const ValueId a = Floats(context, 0);
    return Levels(context, Applied(context.builder, kind, {a, Floats(context, 3)}), 6);
  });
}

// The quantized form of an op of one tensor, which `read` gives.
template <typename Read>
OpReader OfOne(Read read) {
  return {5, [read](Attributes& attributes) -> Lowering {
            attributes.RequireZero("channels_last");
            return [add = read(attributes)](Context& context) {
              return Levels(context, add(context, Floats(context, 0)), 3);
            };
          }};
}

auto Activating(ActivationFunction function) {
  return [function](Context& context, ValueId x) {
    return context.builder.AddNode(Activation{function}, {x});
  };
}

auto ReadGlobalAverage(Attributes& /*attributes*/) {
  return [](Context& context, ValueId x) {
    const Shape shape = context.builder.type(x).shape;
    if (shape.size() == 4) return Pooled(context, {PoolKind::kAverage, {shape[2], shape[3]}}, x);
    return Reduced(context.builder, ReduceKind::kMean, x, AxesFrom(2, shape.size()));
  };
}

auto ReadSoftmax(Attributes& attributes) {
  return [given = attributes.Integer("axis", -1),
          flattens = attributes.Require<int64_t>("opset") < 13](Context& context, ValueId x) {
    GraphBuilder& builder = context.builder;
    const Shape shape = builder.type(x).shape;
    const int64_t axis = FromTheStart(given, shape.size());
    Shape flat(shape.begin(), shape.begin() + axis);
    flat.push_back(Product(shape, axis));
    return Reshaped(builder,
                    builder.AddNode(Softmax{axis}, {Reshaped(builder, x, flattens ? flat : shape)}),
                    shape);
  };
}

Lowering ReadQLinearConcat(Attributes& attributes) {
  return [axis = attributes.Require<int64_t>("axis")](Context& context) {
    const size_t rank = context.ShapeOf(2).size();
    std::vector<ValueId> parts;
    for (size_t input = 2; input < context.count(); input += 3)
      parts.push_back(Floats(context, input));
    return Levels(context, Joined(context.builder, parts, FromTheStart(axis, rank)), 0, 2);
  };
}

Outputs QLinearWhere(Context& context) {
  const ValueId then = Levels(context, Floats(context, 1), 7, 1);
  return Applied(context.builder, kSelect,
                 {context[0], then, Levels(context, Floats(context, 4), 7, 1)});
}

}  // namespace

OpTable QuantizedOps() {
  return {
      {"ConvInteger", {4, ReadConvInteger}},
      {"DequantizeLinear", Linear(false)},
      {"DynamicQuantizeLinear", Plain(1, DynamicQuantize)},
      {"MatMulInteger", Plain(4, MatMulInteger)},
      {"QLinearConv", {9, ReadQLinearConv}},
      {"QLinearMatMul", Plain(8, QLinearMatMul)},
      {"QuantizeLinear", Linear(true)},
      {"com.microsoft.DequantizeLinear", Linear(false)},
      {"com.microsoft.QGemm", {9, ReadQGemm}},
      {"com.microsoft.QLinearAdd", OfTwo(kAdd)},
      {"com.microsoft.QLinearAveragePool",
       OfOne([](Attributes& attributes) { return ReadPool(attributes, PoolKind::kAverage); })},
      {"com.microsoft.QLinearConcat", {kMaxNodes, ReadQLinearConcat}},
      {"com.microsoft.QLinearGlobalAveragePool", OfOne(ReadGlobalAverage)},
      {"com.microsoft.QLinearLeakyRelu", OfOne([](Attributes& attributes) {
         return Activating({ActivationKind::kLeakyRelu, attributes.Float("alpha", 0.01F)});
       })},
      {"com.microsoft.QLinearMul", OfTwo(kMultiply)},
      {"com.microsoft.QLinearSigmoid",
       OfOne([](Attributes&) { return Activating({ActivationKind::kSigmoid}); })},
      {"com.microsoft.QLinearSoftmax", OfOne(ReadSoftmax)},
      {"com.microsoft.QLinearWhere", Plain(9, QLinearWhere)},
      {"com.microsoft.QuantizeLinear", Linear(true)},
  };
}

}  // namespace convserve::onnx
