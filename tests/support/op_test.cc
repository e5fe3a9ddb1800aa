#include "tests/support/op_test.h"

#include "tests/support/backend.h"

namespace convserve::testing {

OpTest::OpTest()
    : runner(Poisoning(MakeTestBackend()), {kAmpleBytes, kAmpleBytes}),
      random(GTEST_FLAG_GET(random_seed)) {}

OpTest::~OpTest() { EXPECT_EQ(runner.device().backend().fallbacks().count(Fallback::kReplay), 0); }

Array OpTest::Compute(const Call& call) { return Compute(Request(call)); }

Array OpTest::Compute(const Request& request) {
  const Piece whole = request.Whole();
  runner.Run(request.graph(), {&whole, 1});
  return request.Output();
}

void OpTest::ExpectOracle(const Call& call) {
  SCOPED_TRACE(Describe(call));
  EXPECT_NO_THROW(EXPECT_TRUE(Matches(Compute(call), Oracle(call))));
}

void OpTest::ExpectValues(const Call& call, const std::vector<double>& pattern) {
  SCOPED_TRACE(Describe(call));
  const Expected oracle = Oracle(call);
  // The least of bounds, so that 0 matches -0.
  const Expected exact{Filled(oracle.array.type, pattern),
                       std::vector<double>(oracle.array.values.size(), 1e-300)};
  EXPECT_TRUE(Matches(exact.array, oracle)) << "the oracle disagrees with the known answer";
  EXPECT_NO_THROW(EXPECT_TRUE(Matches(Compute(call), exact)));
}

}  // namespace convserve::testing
