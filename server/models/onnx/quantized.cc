#include "server/models/onnx/quantized.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

// How many nodes back a Quantize looks for what was dequantized.
constexpr int kDepth = 6;

template <typename T>
std::vector<T> ListOf(const GraphBuilder& builder, ValueId constant) {
  const std::vector<double> numbers = ToNumbers(builder.value(constant).view());
  return {numbers.begin(), numbers.end()};
}

// A scale or a zero point, shaped to be broadcast against `x`.
ValueId Spread(GraphBuilder& builder, ValueId parameter, ValueId x, const Quantization& how) {
  const Shape shape = builder.type(x).shape;
  if (builder.type(parameter).elements() == 1) return Reshaped(builder, parameter, {});
  const int64_t axis = FromTheStart(how.axis, shape.size());
  if (how.block > 0) {
    const ValueId places = AddIota(builder, shape[axis]);
    CheckAxis(axis, builder.type(parameter));
    CheckLength("the scale's axis", builder.type(parameter).shape[axis],
                (shape[axis] - 1) / how.block + 1);
    return Gathered(builder, parameter,
                    Applied(builder, kDivide, {places, AddScalar(builder, places, how.block)}),
                    axis);
  }
  Shape line(shape.size() - axis, 1);
  line[0] = shape[axis];
  return Reshaped(builder, parameter, line);
}

ValueId AddScaling(GraphBuilder& builder, ElementwiseKind kind, DType dtype, ValueId x,
                   const Quantization& how) {
  const ValueId zero = how.zero_point ? *how.zero_point : AddNumbers(builder, {DType::kInt8}, {0});
  return builder.AddNode(Elementwise{kind, dtype},
                         {x, Spread(builder, how.scale, x, how), Spread(builder, zero, x, how)});
}

// Nothing unless the parameters are constants with no blocks, and the scales are ordinary ones.
std::optional<Dequantized> Describe(const GraphBuilder& builder, ValueId levels,
                                    const Quantization& how) {
  if (how.block > 0 || !builder.is_constant(how.scale) ||
      builder.type(how.scale).dtype != DType::kFloat32 ||
      (how.zero_point &&
       (!builder.is_constant(*how.zero_point) || IsReal(builder.type(*how.zero_point).dtype)))) {
    return {};
  }
  Dequantized found{levels, ListOf<float>(builder, how.scale),
                    how.zero_point ? ListOf<int32_t>(builder, *how.zero_point) : std::vector{0},
                    Unwrapped(how.axis, std::ssize(builder.type(levels).shape))};
  const bool ordinary = std::ranges::all_of(
      found.scales, [](float scale) { return scale > 0 && std::isnormal(scale); });
  return ordinary ? std::optional(std::move(found)) : std::nullopt;
}

bool IsPerTensor(const Dequantized& how) {
  return how.scales.size() == 1 && how.zero_points.size() == 1;
}

// Of 8 bits, with one scale or with those along `axis`.
std::optional<Dequantized> LevelsOf(const Context& context, ValueId x,
                                    std::optional<int64_t> axis = {}) {
  const auto found = context.dequantized.find(x);
  if (found == context.dequantized.end() ||
      !IsEightBit(context.builder.type(found->second.levels).dtype) ||
      !(IsPerTensor(found->second) || found->second.axis == axis)) {
    return {};
  }
  return found->second;
}

Quantization Again(GraphBuilder& builder, const Dequantized& how) {
  return {AddNumbers(builder, {DType::kFloat32}, {how.scales[0]}),
          AddNumbers(builder, {DType::kInt32}, {static_cast<double>(how.zero_points[0])})};
}

// Whether it is an int32 bias on the scale of the sums, as quantizers write it.
bool JoinsSums(const Dequantized& bias, const std::vector<double>& scales) {
  for (size_t k = 0; k < std::max(scales.size(), bias.scales.size()); ++k) {
    if (std::abs(bias.scales[k % bias.scales.size()] / scales[k % scales.size()] - 1) > 1e-6)
      return false;
  }
  return std::ranges::count(bias.zero_points, 0) == std::ssize(bias.zero_points);
}

ValueId ConvolveLevels(Context& context, const Convolution& convolution, const Dequantized& x,
                       const Dequantized& weight, std::optional<ValueId> bias) {
  GraphBuilder& builder = context.builder;
  IntegerSums sums{{convolution, x.zero_points[0], weight.zero_points}, {x.levels, weight.levels}};
  std::vector<double> scales;
  scales.reserve(weight.scales.size());
  for (const float scale : weight.scales) scales.push_back(x.scales[0] * scale);
  ValueId y =
      AddScaling(builder, kDequantize, DType::kFloat32, builder.AddNode(sums.op, sums.operands),
                 {AddNumbers(builder, {DType::kFloat32, {std::ssize(scales)}}, scales)});
  if (bias) {
    const int64_t filters = builder.type(y).channels();
    y = Applied(builder, kAdd, {y, Reshaped(builder, *bias, {filters, 1, 1})});
    const auto found = context.dequantized.find(*bias);
    if (found == context.dequantized.end() || !builder.is_constant(*bias) ||
        builder.type(found->second.levels).dtype != DType::kInt32 ||
        !JoinsSums(found->second, scales)) {
      return y;
    }
    sums.operands.push_back(Reshaped(builder, found->second.levels, {filters}));
  }
  sums.op.requantization = {x.scales[0], weight.scales};
  context.sums[y] = std::move(sums);
  return y;
}

// Works out the levels of one Quantize from those that were dequantized before it.
class Requantizer {
 public:
  Requantizer(Context& context, const Quantization& to, Dequantized described, DType dtype)
      : context_(context),
        builder_(context.builder),
        to_(to),
        described_(std::move(described)),
        dtype_(dtype) {}

  ValueId Plainly(ValueId x) { return AddScaling(builder_, kQuantize, dtype_, x, to_); }

  std::optional<ValueId> Try(ValueId x, int depth = kDepth) {
    if (const auto found = context_.sums.find(x); found != context_.sums.end()) {
      auto [op, operands] = found->second;
      op.requantization->y_scale = described_.scales[0];
      op.requantization->y_zero_point = described_.zero_points[0];
      op.requantization->y_dtype = dtype_;
      return builder_.AddNode(std::move(op), std::move(operands));
    }
    if (const std::optional<ValueId> looked_up = AsTable(x)) return looked_up;
    const std::optional<Node> node = builder_.producer(x);
    if (!node || depth == 0 || !IsAnyOf<Concat, Reshape, Strided>(node->op)) return {};
    std::vector<ValueId> operands;
    for (const ValueId operand : node->operands) {
      const std::optional<ValueId> levels = Try(operand, node->operands.size() > 1 ? 0 : depth - 1);
      if (!levels) return {};
      operands.push_back(*levels);
    }
    return builder_.AddNode(node->op, std::move(operands));
  }

 private:
  // `x` for every level of the one or two tensors that it is a function of, which join `keys`.
  std::optional<ValueId> Evaluate(ValueId x, std::vector<ValueId>& keys, int depth) {
    if (builder_.is_constant(x) && builder_.type(x).elements() == 1)
      return Reshaped(builder_, x, {});
    if (const std::optional<Dequantized> from = LevelsOf(context_, x)) {
      if (std::ranges::count(keys, from->levels) == 0) keys.push_back(from->levels);
      if (keys.size() > 2) return {};
      std::string bytes(256, 0);
      for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i);
      const TensorType type{builder_.type(from->levels).dtype,
                            from->levels == keys[0] ? Shape{256, 1} : Shape{256}};
      return AddScaling(builder_, kDequantize, DType::kFloat32,
                        builder_.AddConstant(MakeConstant(type, bytes)), Again(builder_, *from));
    }
    const std::optional<Node> node = builder_.producer(x);
    if (!node || depth == 0 || !IsAnyOf<Activation, Binary>(node->op)) return {};
    std::vector<ValueId> operands;
    for (const ValueId operand : node->operands) {
      const std::optional<ValueId> values = Evaluate(operand, keys, depth - 1);
      if (!values) return {};
      operands.push_back(*values);
    }
    return builder_.AddNode(node->op, std::move(operands));
  }

  std::optional<ValueId> AsTable(ValueId x) {
    std::vector<ValueId> keys;
    const std::optional<ValueId> values = Evaluate(x, keys, 3);
    if (!values || keys.empty()) return {};
    const ValueId table = Reshaped(builder_, Plainly(*values), Shape(keys.size(), 256));
    const std::string& entries = builder_.value(table).constant->bytes;
    bool same = keys.size() == 1 && builder_.type(keys[0]).dtype == dtype_;
    for (size_t i = 0; same && i < entries.size(); ++i) same = entries[i] == static_cast<char>(i);
    keys.push_back(table);
    return Reshaped(builder_, same ? keys[0] : builder_.AddNode(Table{}, keys),
                    builder_.type(x).shape);
  }

  Context& context_;
  GraphBuilder& builder_;
  const Quantization& to_;
  const Dequantized described_;
  const DType dtype_;
};

}  // namespace

ValueId Dequantize(Context& context, ValueId levels, const Quantization& from,
                   std::optional<DType> dtype) {
  GraphBuilder& builder = context.builder;
  const ValueId x = AddScaling(builder, kDequantize, dtype.value_or(builder.type(from.scale).dtype),
                               levels, from);
  auto described = Describe(builder, levels, from);
  if (described && builder.type(x).dtype == DType::kFloat32)
    context.dequantized[x] = *std::move(described);
  return x;
}

ValueId Quantize(Context& context, ValueId x, const Quantization& to, DType dtype) {
  GraphBuilder& builder = context.builder;
  if (to.zero_point) dtype = builder.type(*to.zero_point).dtype;
  if (!IsEightBit(dtype)) Refuse("it quantizes to {}; we have int8 and uint8", Name(dtype));
  const auto described = Describe(builder, x, to);
  if (described && IsPerTensor(*described) && !builder.is_constant(x)) {
    if (const auto levels = Requantizer(context, to, *described, dtype).Try(x)) return *levels;
  }
  return AddScaling(builder, kQuantize, dtype, x, to);
}

ValueId Convolved(Context& context, const Convolution& convolution, ValueId x, ValueId weight,
                  std::optional<ValueId> bias) {
  const auto levels = LevelsOf(context, x);
  const auto filters = LevelsOf(context, weight, 0);
  if (levels && filters) return ConvolveLevels(context, convolution, *levels, *filters, bias);
  std::vector operands = {x, weight};
  if (bias) operands.push_back(*bias);
  return context.builder.AddNode(Conv2d{convolution}, std::move(operands));
}

ValueId IntegerProduct(GraphBuilder& builder, ValueId a, ValueId a_zero, ValueId b, ValueId b_zero,
                       bool transposed) {
  const auto centred = [&](ValueId x, ValueId zero) {
    return builder.AddNode(Elementwise{kSubtract, DType::kInt32},
                           {x, Cast(builder, zero, builder.type(x).dtype)});
  };
  return Multiplied(builder, centred(a, a_zero), centred(b, b_zero), transposed);
}

ValueId MatrixProduct(Context& context, ValueId a, ValueId b, bool transposed,
                      std::optional<ValueId> bias) {
  GraphBuilder& builder = context.builder;
  Shape shape = builder.type(a).shape;
  const Shape matrix = builder.type(b).shape;
  auto first = LevelsOf(context, a);
  auto second = LevelsOf(context, b, transposed ? 0 : 1);
  const int64_t columns = matrix.size() == 2 ? matrix[transposed ? 0 : 1] : 0;
  if (first && second && builder.is_constant(b) && columns > 0 && !shape.empty() &&
      shape.back() * columns == Product(matrix) &&
      (!bias || builder.type(*bias).elements() == columns)) {
    const ValueId filters =
        transposed ? second->levels : Transposed(builder, second->levels, {1, 0});
    first->levels =
        Reshaped(builder, first->levels, {Product(shape, 0, shape.size() - 1), shape.back(), 1, 1});
    second->levels = Reshaped(builder, filters, {columns, shape.back(), 1, 1});
    shape.back() = columns;
    return Reshaped(builder, ConvolveLevels(context, {}, *first, *second, bias), shape);
  }
  ValueId y = 0;
  if (first && second && IsPerTensor(*second)) {
    y = IntegerProduct(builder, first->levels, *Again(builder, *first).zero_point, second->levels,
                       *Again(builder, *second).zero_point, transposed);
    y = AddScaling(
        builder, kDequantize, DType::kFloat32, y,
        {AddNumbers(builder, {DType::kFloat32}, {first->scales[0] * second->scales[0]})});
  } else {
    y = Multiplied(builder, a, b, transposed);
  }
  return bias ? Applied(builder, kAdd, {y, *bias}) : y;
}

ValueId Pooled(Context& context, const Pool& op, ValueId x) {
  const std::optional<Dequantized> from = LevelsOf(context, x);
  // Padding that counts is a level of its own.
  if (!from || (op.count_padding &&
                (op.window.padding != Sides{} || op.window.rule != PaddingRule::kExplicit))) {
    return context.builder.AddNode(op, {x});
  }
  return Dequantize(context, context.builder.AddNode(op, {from->levels}),
                    Again(context.builder, *from));
}

ValueId ReshapedLevels(Context& context, ValueId x, const Shape& shape) {
  const ValueId result = Reshaped(context.builder, x, shape);
  if (auto from = LevelsOf(context, x, 0)) {
    from->levels = Reshaped(context.builder, from->levels, shape);
    context.dequantized[result] = *std::move(from);
  }
  return result;
}

}  // namespace convserve::onnx
