// Products of matrices.

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <string>

#include "server/models/onnx/ops.h"
#include "server/models/onnx/quantized.h"

namespace convserve::onnx {
namespace {

using enum ElementwiseKind;

Lowering ReadGemm(Attributes& attributes) {
  return [alpha = attributes.Float("alpha", 1), beta = attributes.Float("beta", 1),
          transpose_a = attributes.Integer("transA", 0) != 0,
          transpose_b = attributes.Integer("transB", 0) != 0](Context& context) {
    GraphBuilder& builder = context.builder;
    Shape order = AllAxes(context.ShapeOf(0).size());
    if (transpose_a && order.size() > 1) std::iter_swap(order.rbegin(), order.rbegin() + 1);
    const ValueId a = Transposed(builder, context[0], order);
    const std::optional<ValueId> c = beta == 0 ? std::nullopt : context.Optional(2);
    // A bias joins the product, and is rounded with it.
    const bool bias = !c || (beta == 1 && context.IsKnown(1) && context.IsKnown(2) &&
                             context.ShapeOf(2).size() < 2);
    if (alpha == 1 && bias) return MatrixProduct(context, a, context[1], transpose_b, c);
    const auto scaled = [&](ValueId x, float factor) {
      return factor == 1 ? x : Applied(builder, kMultiply, {x, AddScalar(builder, x, factor)});
    };
    ValueId y = scaled(
        MatrixProduct(context, Widened(builder, a), Widened(builder, context[1]), transpose_b),
        alpha);
    if (c) y = Applied(builder, kAdd, {y, scaled(Widened(builder, *c), beta)});
    return Cast(builder, y, context.DTypeOf(0));
  };
}

// A tensor with a letter for each axis. Those under an ellipsis get digits.
struct Term {
  ValueId value;
  std::string axes;
};

std::string Spelled(std::string letters, int64_t hidden) {
  const size_t ellipsis = letters.find("...");
  if (ellipsis != std::string::npos)
    letters.replace(ellipsis, 3,
                    std::string_view("76543210").substr(8 - std::clamp<int64_t>(hidden, 0, 8)));
  if (!std::ranges::all_of(letters, absl::ascii_isalnum))
    Refuse("{} is not a term of an equation", Quoted(letters));
  return letters;
}

bool Has(std::string_view axes, char axis) { return axes.find(axis) != std::string::npos; }

// Those of `axes` that are among `others`, or else those that are not.
std::string Among(std::string axes, std::string_view others, bool among = true) {
  std::erase_if(axes, [&](char axis) { return Has(others, axis) != among; });
  return axes;
}

// Takes the diagonal of a repeated letter, sums over those that `axes` lacks, and orders the rest.
ValueId Arranged(GraphBuilder& builder, const Term& term, const std::string& axes) {
  std::string order = axes;
  for (const char axis : term.axes) {
    if (!Has(order, axis)) order += axis;
  }
  ValueId x = term.value;
  std::string now = term.axes;
  for (size_t axis = now.size(); axis-- > 0;) {
    const size_t first = now.find(now[axis]);
    if (first == axis) continue;
    Shape shape = builder.type(x).shape;
    if (shape[first] != shape[axis])
      Refuse("the two axes {} of {} differ", now[axis], ToString(shape));
    Shape line(shape.size(), 1);
    line[first] = shape[first];
    x = builder.AddNode(Take{static_cast<int64_t>(axis)},
                        {x, Reshaped(builder, AddIota(builder, shape[first]), line)});
    shape.erase(shape.begin() + axis);
    x = Reshaped(builder, x, shape);
    now.erase(axis, 1);
  }
  Shape places;
  for (const char axis : order) places.push_back(now.find(axis));
  x = Reduced(builder, ReduceKind::kSum, Transposed(builder, x, places),
              AxesFrom(axes.size(), order.size()));
  Shape shape = builder.type(x).shape;
  shape.resize(axes.size());
  return Reshaped(builder, x, shape);
}

std::string Distinct(const std::string& axes) {
  std::string distinct;
  for (const char axis : axes) distinct += Has(distinct, axis) ? "" : std::string(1, axis);
  return distinct;
}

// One product of matrices, after which the axes in `kept` are left.
Term Contracted(GraphBuilder& builder, const Term& a, const Term& b, const std::string& kept) {
  const std::string shared = Among(Distinct(a.axes), b.axes);
  const std::string batch = Among(shared, kept);
  const std::string summed = Among(shared, kept, false);
  Term result{0, batch};
  Shape own;
  std::vector<ValueId> matrices;
  for (const Term* term : {&a, &b}) {
    const std::string alone = Among(Among(Distinct(term->axes), shared, false), kept);
    const ValueId x = Arranged(builder, *term, fmt::format("{}{}{}", batch, alone, summed));
    const Shape shape = builder.type(x).shape;
    const size_t end = batch.size() + alone.size();
    Shape flat(shape.begin(), shape.begin() + batch.size());
    flat.insert(flat.end(), {Product(shape, batch.size(), end), Product(shape, end)});
    matrices.push_back(Reshaped(builder, x, flat));
    own.insert(own.end(), shape.begin() + batch.size(), shape.begin() + end);
    result.axes += alone;
  }
  const ValueId product = Multiplied(builder, matrices[0], matrices[1], true);
  const Shape shape = builder.type(product).shape;
  own.insert(own.begin(), shape.begin(), shape.end() - 2);
  result.value = Reshaped(builder, product, own);
  return result;
}

Lowering ReadEinsum(Attributes& attributes) {
  std::string equation = attributes.Require<std::string>("equation");
  std::erase(equation, ' ');
  const std::vector<std::string> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string> inputs = absl::StrSplit(sides[0], ',');
  return [=](Context& context) {
    CheckLength("the equation", inputs.size(), context.count());
    std::vector<Term> terms;
    std::string all;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape shape = context.ShapeOf(i);
      const Term& term = terms.emplace_back(
          Term{context[i], Spelled(inputs[i], std::ssize(shape) + 3 - std::ssize(inputs[i]))});
      if (term.axes.size() != shape.size())
        Refuse("{} does not fit {}", Quoted(inputs[i]), ToString(shape));
      all += term.axes;
    }
    // By default the result has the ellipsis, and then each letter that stands once, in order.
    std::string letters = Among(all, "01234567", false);
    std::erase_if(letters, [&](char axis) { return std::ranges::count(all, axis) > 1; });
    std::ranges::sort(letters);
    const std::string output = Spelled(sides.size() > 1 ? sides[1] : "..." + letters,
                                       Distinct(Among(all, "01234567")).size());
    if (Among(Distinct(output), all) != output)
      Refuse("the output {} cannot be formed from the inputs' subscripts", Quoted(output));
    Term result = terms[0];
    for (size_t i = 1; i < terms.size(); ++i) {
      std::string kept = output;
      for (size_t later = i + 1; later < terms.size(); ++later) kept += terms[later].axes;
      result = Contracted(context.builder, result, terms[i], kept);
    }
    return Arranged(context.builder, result, output);
  };
}

}  // namespace

OpTable ProductOps() {
  return {
      {"Einsum", {64, ReadEinsum}},
      {"Gemm", {3, ReadGemm}},
      {"MatMul",
       Plain(2, [](Context& context) { return MatrixProduct(context, context[0], context[1]); })},
  };
}

}  // namespace convserve::onnx
