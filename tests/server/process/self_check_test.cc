#include "server/process/self_check.h"

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <utility>

#include "kernels/cpu/backend.h"
#include "kernels/tensor/error.h"
#include "tests/support/altered_backend.h"

namespace convserve::testing {
namespace {

using Spoil = std::function<void(Step&)>;

// The CPU, with the step that it prepares `victim`-th spoiled.
std::unique_ptr<Backend> Faulty(int victim, const Spoil& spoil) {
  return std::make_unique<AlteredBackend>(cpu::MakeBackend(1),
                                          [=](Step& step, const auto&) mutable {
                                            if (victim-- == 0) spoil(step);
                                          });
}

// The self-check's complaint, if it has one.
std::string Check(std::unique_ptr<Backend> backend) {
  Runner runner(std::move(backend), {1 << 20, 1 << 20});
  try {
    SelfCheck(runner);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void FlipOneBit(Step& step) {
  step.run = [run = step.run](const StepArguments& arguments) {
    run(arguments);
    arguments.output[0] ^= std::byte{1};
  };
}

void WriteNothing(Step& step) {
  step.run = [](const StepArguments&) {};
}

void FailToPrepare(Step& /*step*/) { throw Error(ErrorCode::kInternal, "no kernel image"); }

TEST(SelfCheck, PassesOnTheCpu) {
  EXPECT_EQ(Check(cpu::MakeBackend(1)), "");
  EXPECT_EQ(Check(cpu::MakeBackend(3)), "");
}

TEST(SelfCheck, NamesTheOpThatGoesWrong) {
  for (const Spoil spoil : {FlipOneBit, WriteNothing, FailToPrepare}) {
    for (int victim = 0;
         const std::string op : {"conv2d with uneven", "conv2d in strict", "conv2d of three",
                                 "quantized conv2d", "unfold", "leaky_relu"}) {
      const std::string complaint = Check(Faulty(victim++, spoil));
      EXPECT_TRUE(complaint.starts_with("the self-check failed on cpu, at " + op))
          << op << ": " << complaint;
    }
  }
}

}  // namespace
}  // namespace convserve::testing
