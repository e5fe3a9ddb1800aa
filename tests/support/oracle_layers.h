#pragma once

// The oracle's answers for the ops between a network's convolutions.

#include "tests/support/oracle.h"

namespace convserve::testing {

Expected Expect(const Affine& op, const Call& call);
Expected Expect(const Binary& op, const Call& call);
Expected Expect(const Concat& op, const Call& call);
Expected Expect(const Lookup& op, const Call& call);
Expected Expect(const Pool& op, const Call& call);
Expected Expect(const Reshape& op, const Call& call);
Expected Expect(const Resize& op, const Call& call);
Expected Expect(const Softmax& op, const Call& call);

}  // namespace convserve::testing
