#include "kernels/ops/activation.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

enum class Range { kFinite, kNonZero, kAnyNumber };

struct Parameter {
  std::string_view name;
  float fallback = 0;
  Range range = Range::kFinite;
};

struct Row {
  std::string_view name;
  ActivationKind kind;
  Parameter first = {};
  Parameter second = {};
};

using Kind = ActivationKind;

constexpr auto kActivations = std::to_array<Row>({
    {"abs", Kind::kAbs},
    {"celu", Kind::kCelu, {"alpha", 1, Range::kNonZero}},
    {"elu", Kind::kElu, {"alpha", 1}},
    {"exp", Kind::kExp},
    {"gelu", Kind::kGelu},
    {"hardsigmoid", Kind::kHardsigmoid, {"alpha", 1.0F / 6}, {"beta", 0.5F}},
    {"hardswish", Kind::kHardswish},
    {"hardtanh",
     Kind::kHardtanh,
     {"min_val", -1, Range::kAnyNumber},
     {"max_val", 1, Range::kAnyNumber}},
    {"leaky_relu", Kind::kLeakyRelu, {"negative_slope", 0.01F}},
    {"logsigmoid", Kind::kLogsigmoid},
    {"mish", Kind::kMish},
    {"relu", Kind::kRelu},
    {"relu6", Kind::kHardtanh, {"", 0}, {"", 6}},
    {"round", Kind::kRound},
    {"selu", Kind::kSelu, {"alpha", 1.6732632423543772F}, {"gamma", 1.0507009873554805F}},
    {"sigmoid", Kind::kSigmoid},
    {"silu", Kind::kSilu, {"beta", 1}},
    {"softplus",
     Kind::kSoftplus,
     {"beta", 1, Range::kNonZero},
     {"threshold", 20, Range::kAnyNumber}},
    {"softsign", Kind::kSoftsign},
    {"sqrt", Kind::kSqrt},
    {"swish", Kind::kSilu, {"beta", 1}},
    {"tanh", Kind::kTanh},
});

const Row& FindRow(std::string_view name) {
  for (const Row& row : kActivations) {
    if (row.name == name) return row;
  }
  std::vector<std::string_view> names(kActivations.size());
  std::ranges::transform(kActivations, names.begin(), &Row::name);
  Refuse("activation name is {}; expected one of {}", Quoted(name), fmt::join(names, ", "));
}

[[noreturn]] void RefuseParameter(const Row& row, std::string_view name) {
  std::string takes(row.kind == Kind::kGelu ? "approximate" : row.first.name);
  if (!row.second.name.empty()) takes += fmt::format(" and {}", row.second.name);
  Refuse("{} does not take {}; it takes {}", row.name, name,
         takes.empty() ? "no parameters" : takes);
}

float Checked(const Row& row, const Parameter& parameter, float value) {
  const bool finite = parameter.range != Range::kAnyNumber;
  const bool non_zero = parameter.range == Range::kNonZero;
  if (std::isnan(value) || (finite && std::isinf(value)) || (non_zero && value == 0)) {
    Refuse("{} is {}; {} needs a {}number{}", parameter.name, value, row.name,
           finite ? "finite " : "", non_zero ? " other than 0" : "");
  }
  return value;
}

void CheckFromOutput(const ActivationFunction& function) {
  constexpr std::array kInvertible = {Kind::kElu,     Kind::kExp,  Kind::kRelu,
                                      Kind::kSigmoid, Kind::kSqrt, Kind::kTanh};
  if (std::ranges::count(kInvertible, function.kind) == 0) {
    Refuse("from_output is set, but only elu, exp, relu, sigmoid, sqrt and tanh take it");
  }
  if (function.kind == Kind::kElu && function.first < 0) {
    Refuse("alpha is {}; with from_output, elu needs 0 or more", function.first);
  }
}

}  // namespace

ActivationFunction FindActivation(std::string_view name, std::span<const NamedParameter> parameters,
                                  std::string_view approximate) {
  const Row& row = FindRow(name);
  ActivationFunction function{row.kind, row.first.fallback, row.second.fallback};
  for (const NamedParameter& given : parameters) {
    if (given.name == row.first.name) {
      function.first = Checked(row, row.first, given.value);
    } else if (given.name == row.second.name) {
      function.second = Checked(row, row.second, given.value);
    } else {
      RefuseParameter(row, given.name);
    }
  }
  if (approximate.empty()) return function;
  if (row.kind != Kind::kGelu) RefuseParameter(row, "approximate");
  if (approximate == "tanh") return {Kind::kGeluTanh};
  if (approximate != "none")
    Refuse("approximate is {}; expected none or tanh", Quoted(approximate));
  return function;
}

Signature Activation::Infer(Operands operands) const {
  CheckOperandCount("activation", operands, 1, 1);
  CheckFloat("input", operands[0]);
  return {.output = operands[0], .reach = Reach::kElement};
}

void Activation::AddTo(Hasher& hasher) const {
  const auto& [its_function] = *this;
  const auto& [kind, first, second] = its_function;
  hasher.Add(kind, first, second);
}

Signature ActivationBackward::Infer(Operands operands) const {
  CheckOperandCount("activation_backward", operands, 2, 2);
  const TensorType& grad = operands[0];
  const TensorType& input = operands[1];
  CheckFloat("input", input);
  if (grad.With(input.format) != input) {
    Refuse("grad is {}; expected the input's type, {}", ToString(grad), ToString(input));
  }
  if (grad.format != input.format) {
    Refuse("grad.memory_format is {}; expected the input's, {}", Name(grad.format),
           Name(input.format));
  }
  if (from_output) CheckFromOutput(function);
  return {.output = input, .reach = Reach::kElement, .varying_operands = 2};
}

void ActivationBackward::AddTo(Hasher& hasher) const {
  const auto& [its_function, its_from_output] = *this;
  hasher.Add(Activation{its_function}, its_from_output);
}

}  // namespace convserve
