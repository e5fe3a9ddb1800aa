#include "tests/support/request.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/support/altered_backend.h"

namespace convserve::testing {
namespace {

constexpr std::byte kPoison{0xed};
constexpr std::byte kNaNByte{0xff};
constexpr int64_t kGuardBytes = 256;

void Poison(Step& step, const AlteredBackend::Site& site) {
  step.run = [&stream = site.stream, run = std::move(step.run), scratch_bytes = step.scratch_bytes,
              row_bytes = site.output.row_elements() *
                          SizeOf(site.output.dtype)](const StepArguments& arguments) {
    stream.Fill(arguments.output, arguments.rows * row_bytes, kPoison);
    if (scratch_bytes > 0) stream.Fill(arguments.scratch, scratch_bytes, kNaNByte);
    run(arguments);
  };
}

}  // namespace

Request::Request(std::shared_ptr<const Graph> graph, const std::vector<Array>& inputs)
    : graph_(std::move(graph)) {
  for (size_t i = 0; i < graph_->inputs.size(); ++i) {
    // It ends where its allocation does, so that a sanitizer sees a read past it.
    const std::string bytes = ToBytes(inputs[i]);
    const int64_t offset = SizeOf(inputs[i].type.dtype);
    std::byte* start = input_memory_.emplace_back(offset + bytes.size()).data() + offset;
    std::memcpy(start, bytes.data(), bytes.size());
    inputs_.push_back(start);
  }
  inputs_as_sent_ = input_memory_;
  for (const ValueId output : graph_->outputs) {
    const TensorType& type = graph_->values[output].type;
    auto& memory = output_memory_.emplace_back(type.bytes() + 2 * kGuardBytes, kPoison);
    outputs_.push_back(memory.data() + kGuardBytes + SizeOf(type.dtype));
  }
}

Array Request::Output(size_t index) const {
  const TensorType& type = graph_->values[graph_->outputs[index]].type;
  const std::vector<std::byte>& memory = output_memory_[index];
  const auto start = memory.begin() + (outputs_[index] - memory.data());
  const auto intact = [](std::byte byte) { return byte == kPoison; };
  EXPECT_TRUE(std::all_of(memory.begin(), start, intact)) << "written before the output";
  EXPECT_TRUE(std::all_of(start + type.bytes(), memory.end(), intact)) << "written past the output";
  EXPECT_TRUE(input_memory_ == inputs_as_sent_) << "an input was written to";
  return FromBytes(type, outputs_[index]);
}

std::unique_ptr<Backend> Poisoning(std::unique_ptr<Backend> backend) {
  return std::make_unique<AlteredBackend>(std::move(backend), Poison);
}

}  // namespace convserve::testing
