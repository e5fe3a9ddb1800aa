#pragma once

// A grid's threads, on one host thread. Each runs alone up to its next barrier, which is the order
// that a missing barrier survives least.

#include <vector_types.h>

#include <cstdint>
#include <functional>

extern uint3 threadIdx;
extern uint3 blockIdx;

namespace convserve::stand_in {

inline constexpr uint32_t kMostThreads = 1024;

// Aborts unless all threads of a block meet the same number of barriers. Not thread-safe.
void RunGrid(uint32_t blocks, uint32_t threads, const std::function<void()>& thread);

void Barrier();

}  // namespace convserve::stand_in
