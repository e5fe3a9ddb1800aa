#pragma once

#include <memory>

#include "kernels/runtime/backend.h"

namespace convserve::testing {

// The back end under test. The op suite is linked once with each definition of this.
std::unique_ptr<Backend> MakeTestBackend();

}  // namespace convserve::testing
