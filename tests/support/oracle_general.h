#pragma once

// The oracle's answers for the ops that take tensors of any rank.

#include "tests/support/oracle.h"

namespace convserve::testing {

Expected Expect(const Elementwise& op, const Call& call);
Expected Expect(const MatMul& op, const Call& call);
Expected Expect(const Normalize& op, const Call& call);
Expected Expect(const Reduce& op, const Call& call);
Expected Expect(const Scatter& op, const Call& call);
Expected Expect(const Strided& op, const Call& call);
Expected Expect(const Table& op, const Call& call);
Expected Expect(const Take& op, const Call& call);
Expected Expect(const TopK& op, const Call& call);

}  // namespace convserve::testing
