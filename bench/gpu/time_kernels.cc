// Times single ops on a back end, with their tensors already in its memory. A server would cut
// tensors this large into slices.
//
//   time_kernels cpu|cuda SECONDS < CASES
//
// It prints the device's description, and then for each case the seconds that one run takes. A case
// is a line: OP DTYPE FORMAT N C H W, and then
//
//   unfold   KERNEL STRIDE PADDING
//   conv2d   KERNEL STRIDE PADDING FILTERS    with a bias and relu
//   pad      WIDTH
//   clone                                     to the other format
//   relu, or any other activation

#include <algorithm>
#include <cstring>
#include <iostream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "kernels/cpu/backend.h"
#include "kernels/cuda/backend.h"
#include "kernels/runtime/host.h"
#include "kernels/runtime/plan.h"
#include "kernels/tensor/clock.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/number.h"

namespace convserve {
namespace {

// Zeros would flatter a card, which draws less power on them and so keeps a higher clock.
std::shared_ptr<const Constant> Random(const TensorType& type) {
  std::minstd_rand random(type.elements());
  std::normal_distribution<double> normal;
  std::vector<double> numbers(type.elements());
  std::ranges::generate(numbers, [&] { return normal(random); });
  return FromNumbers(type, numbers);
}

template <typename T = int64_t>
T Next(std::istream& words) {
  T word;
  if (!(words >> word)) Refuse("a case is cut short, or has a word in place of a number");
  return word;
}

template <typename Enum>
Enum NextNamed(std::istream& words, std::initializer_list<Enum> choices) {
  const auto word = Next<std::string>(words);
  for (const Enum choice : choices) {
    if (Name(choice) == word) return choice;
  }
  Refuse("{} is not a float dtype or a format", Quoted(word));
}

std::shared_ptr<const Graph> Parse(const std::string& line) {
  std::istringstream words(line);
  const auto name = Next<std::string>(words);
  const DType dtype = NextNamed(words, {DType::kFloat32, DType::kFloat16, DType::kBFloat16});
  const Format format = NextNamed(words, {Format::kContiguous, Format::kChannelsLast});
  const TensorType input{dtype, {Next(words), Next(words), Next(words), Next(words)}, format};

  GraphBuilder builder;
  std::vector<ValueId> operands = {builder.AddInput(input)};
  Op op;
  if (name == "unfold" || name == "conv2d") {
    const int64_t kernel = Next(words);
    const int64_t stride = Next(words);
    const int64_t side = Next(words);
    const Window window{.stride = {stride, stride}, .padding = {side, side, side, side}};
    op = Unfold{{kernel, kernel}, window};
    if (name == "conv2d") {
      const int64_t filters = Next(words);
      op = Conv2d{{.window = window, .format = format}, FindActivation("relu")};
      for (const Shape& shape :
           {Shape{filters, input.channels(), kernel, kernel}, Shape{filters}}) {
        operands.push_back(builder.AddConstant(Random({dtype, shape})));
      }
    }
  } else if (name == "pad") {
    const int64_t side = Next(words);
    op = Pad{{side, side, side, side}};
  } else if (name == "clone") {
    op = Clone{dtype, format == Format::kContiguous ? Format::kChannelsLast : Format::kContiguous};
  } else {
    op = Activation{FindActivation(name)};
  }
  const ValueId output = builder.AddNode(op, operands);
  return std::move(builder).Build({output});
}

void Fill(Stream& stream, const TensorType& type, std::byte* to) {
  const auto block = Random({type.dtype, {1 << 16}});
  const auto bytes = std::as_bytes(std::span(block->bytes));
  std::vector<std::span<const std::byte>> parts;
  for (int64_t left = type.bytes(); left > 0; left -= std::ssize(bytes)) {
    parts.push_back(bytes.first(std::min<int64_t>(left, std::ssize(bytes))));
  }
  stream.Upload(parts, to);
}

Buffer Pack(Backend& backend, Stream& stream, const Graph& graph, const Packing& packing) {
  if (!packing.pack) return nullptr;
  std::vector<Tensor> constants;
  for (const Value& value : graph.values) {
    if (value.constant) constants.push_back(value.view());
  }
  const Buffer host = AllocateHost(packing.bytes);
  std::memset(host.get(), 0, packing.bytes);
  packing.pack(constants, host.get());
  Buffer packed = backend.Allocate(packing.bytes);
  const std::span<const std::byte> whole(host.get(), packing.bytes);
  stream.Upload({&whole, 1}, packed.get());
  return packed;
}

// As `seconds_per_run` in speeds.py, which times PyTorch.
double SecondsPerRun(Backend& backend, Stream& stream, const Graph& graph, double seconds) {
  // As for a model, tuning chooses the engine.
  const auto tunable = Compile(graph, graph.rows(), stream).steps.front().tunable;
  while (tunable && !tunable->settled()) tunable->TryNext();
  const Plan plan = Compile(graph, graph.rows(), stream);
  const Step& step = plan.steps.front();
  const Buffer arena = backend.Allocate(plan.arena_bytes);
  const Buffer packed = Pack(backend, stream, graph, step.packing);
  std::byte* input = arena.get() + plan.offsets[graph.inputs[0]];
  Fill(stream, graph.values[graph.inputs[0]].type, input);
  const StepArguments arguments{.rows = graph.TypeAt(graph.outputs[0], graph.rows()).batch(),
                                .inputs = {input},
                                .output = arena.get() + plan.offsets[graph.outputs[0]],
                                .packed = packed.get(),
                                .scratch = arena.get()};
  const auto time = [&](int runs) {
    const Time start = Clock::now();
    for (int i = 0; i < runs; ++i) step.run(arguments);
    stream.Wait();
    return std::chrono::duration<double>(Clock::now() - start).count() / runs;
  };
  time(1);
  const int runs = 1 + static_cast<int>(seconds / 3 / time(3));
  return std::min({time(runs), time(runs), time(runs)});
}

void Main(const std::vector<std::string>& arguments) {
  if (arguments.size() != 2 || (arguments[0] != "cpu" && arguments[0] != "cuda")) {
    Refuse("usage: time_kernels cpu|cuda SECONDS < CASES");
  }
  const auto backend = arguments[0] == "cuda" ? cuda::MakeBackend(0) : cpu::MakeBackend(1);
  const auto stream = backend->OpenStream();
  stream->Begin();
  std::cout << backend->info().description << '\n';
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << SecondsPerRun(*backend, *stream, *Parse(line), std::stod(arguments[1])) << '\n';
  }
}

}  // namespace
}  // namespace convserve

int main(int argc, char** argv) {
  try {
    convserve::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
