#include "kernels/cuda/trial.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/cuda/device/launchers.h"
#include "kernels/cuda/runtime.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/number.h"

namespace convserve::cuda {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 30;
// The seeded numbers repeat after this many: a prime, so that no row or plane repeats another.
constexpr int64_t kPeriod = 65'521;
constexpr int64_t kReadElements = 1 << 20;
constexpr int kTimedRuns = 4;
constexpr std::byte kNaNs{0xff};

}  // namespace

bool Trial::Fits(const CudnnConvolution& convolution) {
  return convolution.input.bytes() + convolution.packed_bytes() + 3 * convolution.output.bytes() <=
         kMostBytes;
}

Trial::Trial(CudnnConvolution convolution, RawStream& stream, const Cudnn& cudnn)
    : convolution_(std::move(convolution)),
      stream_(stream),
      cudnn_(cudnn),
      input_(AllocateDevice(convolution_.input.bytes())),
      packed_(AllocateDevice(convolution_.packed_bytes())),
      residual_(convolution_.residual ? AllocateDevice(convolution_.output.bytes()) : nullptr),
      output_(AllocateDevice(convolution_.output.bytes())) {}

void Trial::MakeWorkspace(const CudnnPlan& plan) {
  if (plan.workspace_bytes <= workspace_bytes_) return;
  workspace_ = AllocateDevice(plan.workspace_bytes);
  workspace_bytes_ = plan.workspace_bytes;
}

void Trial::Launch(const CudnnPlan& plan, std::byte* output) {
  cudnn_.Execute(plan, convolution_,
                 {.inputs = {input_.get(), residual_.get()},
                  .output = output,
                  .packed = packed_.get(),
                  .scratch = workspace_.get()});
}

std::vector<float> Trial::Read(const std::byte* output, int64_t first) {
  std::vector<float> values(std::min(kReadElements, convolution_.output.elements() - first));
  VisitFloat(convolution_.output.dtype, [&]<typename T>(std::type_identity<T>) {
    std::vector<T> raw(values.size());
    stream_.EndTransfers();
    stream_.Download(output + first * sizeof(T),
                     std::array{std::as_writable_bytes(std::span(raw))});
    stream_.Wait();
    std::ranges::transform(raw, values.begin(), Convert<float, T>);
  });
  return values;
}

bool Trial::KeepsNan(const CudnnPlan& plan) {
  seeded_ = false;
  MakeWorkspace(plan);
  stream_.Fill(input_.get(), convolution_.input.bytes(), kNaNs);
  stream_.Fill(packed_.get(), convolution_.packed_bytes(), kNaNs);
  if (residual_) stream_.Fill(residual_.get(), convolution_.output.bytes(), kNaNs);
  stream_.Fill(output_.get(), convolution_.output.bytes(), std::byte{0});
  Launch(plan, output_.get());
  for (int64_t first = 0; first < convolution_.output.elements(); first += kReadElements) {
    const auto is_nan = [](float value) { return std::isnan(value); };
    if (!std::ranges::all_of(Read(output_.get(), first), is_nan)) return false;
  }
  return true;
}

// Numbers of either sign from 1 up to 2, with `bits` significant bits.
void Trial::Fill(const TensorType& type, int bits, std::byte* to) {
  std::minstd_rand random(type.elements());
  std::vector<double> numbers(std::min(kPeriod, type.elements()));
  for (double& number : numbers) {
    number = 1 + std::ldexp(random() % (1 << (bits - 1)), 1 - bits);
    if (random() % 2 == 0) number = -number;
  }
  const std::string block = NumbersToBytes("a trial", numbers, type.dtype);
  std::vector<std::span<const std::byte>> parts;
  for (int64_t left = type.bytes(); left > 0; left -= std::ssize(block)) {
    parts.push_back(std::as_bytes(std::span(block)).first(std::min(left, std::ssize(block))));
  }
  stream_.Upload(parts, to);
}

void Trial::Seed() {
  if (seeded_) return;
  const DType dtype = convolution_.input.dtype;
  Fill(convolution_.input, convolution_.tensor_cores ? 8 : 12, input_.get());
  Fill({dtype, {convolution_.packed_bytes() / SizeOf(dtype)}}, 1, packed_.get());
  if (residual_) Fill(convolution_.output, 8, residual_.get());
  seeded_ = true;
}

bool Trial::Agree(const CudnnPlan& first, const CudnnPlan& second) {
  Seed();
  const Buffer other = AllocateDevice(convolution_.output.bytes());
  for (const auto& [plan, output] : {std::pair{&first, output_.get()}, {&second, other.get()}}) {
    MakeWorkspace(*plan);
    stream_.Fill(output, convolution_.output.bytes(), kNaNs);
    Launch(*plan, output);
  }
  for (int64_t at = 0; at < convolution_.output.elements(); at += kReadElements) {
    if (Read(output_.get(), at) != Read(other.get(), at)) return false;
  }
  return true;
}

Duration Trial::Time(const CudnnPlan& plan, bool replay) {
  Seed();
  MakeWorkspace(plan);
  Launch(plan, output_.get());  // Loads the kernel, which a capture may not do.
  Replay runs = [&] {
    for (int run = 0; run < kTimedRuns; ++run) Launch(plan, output_.get());
  };
  if (replay) runs = stream_.Capture(runs);
  Duration best = Duration::max();
  for (int round = 0; round < 2; ++round) {
    stream_.Note(Mark::kBegun);
    runs();
    stream_.Note(Mark::kComputed);
    stream_.Wait();
    best = std::min(best, stream_.Between(Mark::kBegun, Mark::kComputed) / kTimedRuns);
  }
  return best;
}

}  // namespace convserve::cuda
