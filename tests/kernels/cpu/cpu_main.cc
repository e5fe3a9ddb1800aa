// Runs the op suite on the CPU back end.
//
//   ops_cpu_test [--gtest_...] THREADS [each-target]
//
// With each-target it runs once for every Highway target that this CPU has.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/backend.h"
#include "tests/support/backend.h"

namespace {

int threads = 1;

// Moves on to the next target each time that GoogleTest repeats the tests.
class TargetSwitch : public ::testing::EmptyTestEventListener {
 public:
  TargetSwitch() { GTEST_FLAG_SET(repeat, static_cast<int>(targets_.size())); }

  void OnTestIterationStart(const ::testing::UnitTest& /*tests*/, int iteration) override {
    hwy::SetSupportedTargetsForTest(targets_[iteration]);
    std::cout << "Highway target: " << hwy::TargetName(targets_[iteration]) << '\n';
  }

 private:
  std::vector<int64_t> targets_ = hwy::SupportedAndGeneratedTargets();
};

}  // namespace

std::unique_ptr<convserve::Backend> convserve::testing::MakeTestBackend() {
  return cpu::MakeBackend(threads);
}

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (argc > 1) threads = std::stoi(argv[1]);
  if (argc > 2 && std::string_view(argv[2]) == "each-target") {
    ::testing::UnitTest::GetInstance()->listeners().Append(new TargetSwitch);
  }
  return RUN_ALL_TESTS();
}
