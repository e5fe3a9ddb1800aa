#pragma once

// For tests that control the stand-ins' machine.

#include <functional>
#include <optional>

#include "kernels/cuda/backend.h"
#include "kernels/tensor/error.h"
#include "tests/kernels/cuda/stand_in/machine.h"
#include "tests/support/op_test.h"

namespace convserve::testing {

inline constexpr DeviceLimits kAmple{kAmpleBytes, kAmpleBytes};

inline std::optional<Error> FailureOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

inline void ExpectFailure(const std::function<void()>& action, ErrorCode code, const char* phrase) {
  const std::optional<Error> error = FailureOf(action);
  ASSERT_TRUE(error) << "expected: " << phrase;
  EXPECT_EQ(error->code(), code) << error->what();
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, phrase, error->what());
}

// The call's graph is a model's, as far as tuning goes.
inline Timings ExpectRight(Runner& runner, const Call& call) {
  auto graph = std::make_shared<Graph>(*BuildGraph(call));
  graph->tunable = true;
  const Request request(graph, call.operands);
  const Timings timings = runner.Run(*graph, std::array{request.Whole()});
  EXPECT_TRUE(Matches(request.Output(), Oracle(call))) << Describe(call);
  return timings;
}

inline int64_t FallbacksOf(const Runner& runner, Fallback kind) {
  return runner.device().backend().fallbacks().count(kind);
}

// Starts with the default machine, and fails if the test leaves any of CUDA's objects behind.
class OnStandIns : public ::testing::Test {
 protected:
  OnStandIns() { stand_in::Install({}); }
  ~OnStandIns() override { EXPECT_EQ(stand_in::CountsSoFar().live_objects, 0); }

  // Uses every kind of call: packing, our kernels before and after cuDNN, and both transfers.
  Call Layer(int64_t samples = 2) {
    constexpr DType kHalf = DType::kFloat16;
    return {Conv2d{.activation = FindActivation("silu")},
            {random.Numbers({kHalf, {samples, 3, 6, 7}}), random.Numbers({kHalf, {4, 3, 2, 3}}),
             random.Numbers({kHalf, {4}})}};
  }

  Random random{1};
};

}  // namespace convserve::testing
