#pragma once

// RandomCall for the ops that take tensors of any rank.

#include "tests/support/random.h"

namespace convserve::testing {

Call Generate(const Elementwise& example, int64_t samples, Random& random);
Call Generate(const MatMul& example, int64_t samples, Random& random);
Call Generate(const Normalize& example, int64_t samples, Random& random);
Call Generate(const Reduce& example, int64_t samples, Random& random);
Call Generate(const Scatter& example, int64_t samples, Random& random);
Call Generate(const Strided& example, int64_t samples, Random& random);
Call Generate(const Table& example, int64_t samples, Random& random);
Call Generate(const Take& example, int64_t samples, Random& random);
Call Generate(const TopK& example, int64_t samples, Random& random);

}  // namespace convserve::testing
