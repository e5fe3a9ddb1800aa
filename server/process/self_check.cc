#include "server/process/self_check.h"

#include <fmt/format.h>

#include <string>
#include <utility>
#include <vector>

#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

using Numbers = std::vector<double>;

struct Literal {
  TensorType type;
  Numbers numbers;
};

// Every answer is exact in its dtype, so no tolerance is needed.
struct Check {
  std::string name;
  Op op;
  Literal input;
  std::vector<Literal> constants;
  Numbers expected;
};

std::vector<Check> Checks() {
  using enum DType;
  constexpr double kFinerThanTf32 = 1 + 0x1p-12;
  const Literal ramp{{kFloat32, {1, 1, 2, 3}}, {1, 2, 3, 4, 5, 6}};
  return {
      {"conv2d with uneven padding, bias and relu",
       Conv2d{{.window = {.padding = {0, 1, 1, 0}}}, {ActivationKind::kRelu}},
       ramp,
       {{{kFloat32, {1, 1, 2, 2}}, {1, 1, 1, 1}}, {{kFloat32, {1}}, {-6}}},
       {0, 6, 10, 0, 3, 5}},
      {"conv2d in strict float32",
       Conv2d{},
       {{kFloat32, {1, 16, 1, 1}}, Numbers(16, kFinerThanTf32)},
       {{{kFloat32, {8, 16, 1, 1}}, Numbers(128, 1)}},
       Numbers(8, 16 * kFinerThanTf32)},
      {"conv2d of three float16 channels",
       Conv2d{},
       {{kFloat16, {1, 3, 1, 2}}, {1, 2, 3, 4, 5, 6}},
       {{{kFloat16, {2, 3, 1, 1}}, {1, 10, 100, 1, 1, 1}}},
       {531, 642, 9, 12}},
      {"quantized conv2d",
       QuantizedConv2d{},
       {{kUInt8, {1, 4, 1, 1}}, Numbers(4, 255)},
       {{{kInt8, {1, 4, 1, 1}}, Numbers(4, 127)}},
       {129540}},
      {"unfold", Unfold{.kernel = {2, 2}}, ramp, {}, {1, 2, 2, 3, 4, 5, 5, 6}},
      {"leaky_relu in bfloat16",
       Activation{{ActivationKind::kLeakyRelu, 0.5F}},
       {{kBFloat16, {3}}, {-3, 0, 5}},
       {},
       {-1.5, 0, 5}},
  };
}

Numbers Run(Runner& runner, const Check& check) {
  GraphBuilder builder;
  std::vector<ValueId> operands = {builder.AddInput(check.input.type)};
  for (const Literal& constant : check.constants) {
    operands.push_back(builder.AddConstant(FromNumbers(constant.type, constant.numbers)));
  }
  const ValueId result = builder.AddNode(check.op, operands);
  const TensorType type = builder.type(result);
  const auto graph = std::move(builder).Build({result});

  const std::string input = NumbersToBytes("input", check.input.numbers, check.input.type.dtype);
  std::vector<std::byte> output(type.bytes(), std::byte{0xff});
  const auto* from = reinterpret_cast<const std::byte*>(input.data());
  std::byte* to = output.data();
  const Piece piece{{&from, 1}, {&to, 1}, 0, graph->rows()};
  runner.Run(*graph, {&piece, 1});

  return ToNumbers({type, to});
}

}  // namespace

void SelfCheck(Runner& runner) {
  for (const Check& check : Checks()) {
    try {
      const Numbers got = Run(runner, check);
      if (got != check.expected) {
        Refuse("it gave {}, not {}", fmt::join(got, " "), fmt::join(check.expected, " "));
      }
    } catch (const Error& error) {
      throw Error(ErrorCode::kInternal,
                  fmt::format("the self-check failed on {}, at {}: {}", runner.device().info().name,
                              check.name, error.what()));
    }
  }
}

}  // namespace convserve
