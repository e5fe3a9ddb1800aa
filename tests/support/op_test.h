#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "kernels/runtime/runner.h"
#include "tests/support/call.h"
#include "tests/support/match.h"
#include "tests/support/random.h"
#include "tests/support/request.h"
#include "tests/support/windows.h"

namespace convserve::testing {

inline constexpr int64_t kAmpleBytes = int64_t{1} << 30;

// The fixture of the op suite: one Runner on the back end under test, and seeded data.
// --gtest_random_seed=N gives other data, and other cases in the property tests.
class OpTest : public ::testing::Test {
 protected:
  OpTest();
  // Fails the test if a graph could not be replayed.
  ~OpTest() override;

  Array Compute(const Call& call);
  Array Compute(const Request& request);

  // Each fails the test with a description of the call.
  void ExpectOracle(const Call& call);
  void ExpectValues(const Call& call, const std::vector<double>& pattern);  // as Filled repeats it

  Runner runner;
  Random random;
};

}  // namespace convserve::testing
