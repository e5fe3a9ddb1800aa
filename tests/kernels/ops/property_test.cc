#include <algorithm>

#include "tests/support/op_test.h"

namespace convserve::testing {
namespace {

constexpr int kCases = 40;

class PropertyTest : public OpTest, public ::testing::WithParamInterface<size_t> {
 protected:
  Call NextCall(int64_t samples) { return RandomCall(OneOfEachOp()[GetParam()], samples, random); }

  // The same op and constants, on other samples.
  Call Neighbour(Call call) {
    const int64_t samples = random.Int(1, 3);
    for (size_t i = 0; i < call.varying_operands(); ++i) {
      call.operands[i].type.shape[0] = samples;
      call.operands[i] = random.Numbers(call.operands[i].type);
    }
    return call;
  }

  // Convolution and matmul may add in another order, within its bound. All else keeps its bits.
  void ExpectAsAlone(const Call& call, const Array& output) {
    if (IsAnyOf<Conv2d, MatMul, ResidualConv2d>(call.op)) {
      EXPECT_TRUE(Matches(output, Oracle(call)));
    } else {
      EXPECT_TRUE(Matches(output, {Compute(call)}));
    }
  }
};

TEST_P(PropertyTest, EqualsTheOracle) {
  for (int i = 0; i < 3 * kCases; ++i) ExpectOracle(NextCall(random.Int(1, 3)));
}

TEST_P(PropertyTest, BatchedEqualsAlone) {
  for (int i = 0; i < kCases / 2; ++i) {
    const Call first = NextCall(1);
    SCOPED_TRACE(Describe(first));
    const std::array calls = {first, Neighbour(first), Neighbour(first)};
    const std::array requests = {Request(calls[0]), Request(calls[1]), Request(calls[2])};
    runner.Run(requests[0].graph(),
               std::array{requests[0].Whole(), requests[1].Whole(), requests[2].Whole()});
    for (size_t k = 0; k < calls.size(); ++k) {
      EXPECT_EQ(requests[k].graph().digest, requests[0].graph().digest);
      ExpectAsAlone(calls[k], requests[k].Output());
    }
  }
}

TEST_P(PropertyTest, SlicedEqualsWhole) {
  for (int i = 0; i < kCases / 2; ++i) {
    const Call call = NextCall(random.Int(2, 5));
    SCOPED_TRACE(Describe(call));
    const Request request(call);
    // Last slice first, so that one which writes past its end spoils a finished one.
    for (int64_t end = request.graph().rows(); end > 0;) {
      const int64_t rows = std::min(end, random.Int(1, request.graph().rows() - 1));
      end -= rows;
      runner.Run(request.graph(), std::array{request.Rows(end, rows)});
    }
    ExpectAsAlone(call, request.Output());
  }
}

INSTANTIATE_TEST_SUITE_P(, PropertyTest, ::testing::Range<size_t>(0, std::variant_size_v<Op>));

}  // namespace
}  // namespace convserve::testing
