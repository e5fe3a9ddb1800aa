#pragma once

#include <cstdint>

#include "tests/kernels/cuda/stand_in/gpu.h"
#include "tests/kernels/cuda/stand_in/record.h"

namespace convserve::stand_in {

struct Engine {
  int64_t workspace_bytes = 0;
  bool cuts_to_tf32 = false;
  Quirks quirks = {};
};

// Work that computes `graph` from its descriptors and the pointers in `variant_pack` alone. It
// fills its workspace, as cuDNN may, and has the engine's quirks. Throws
// std::exception with the reason if a tensor is unbound, misaligned or outside device memory.
Work Execution(const Locked& gpu, const Record& graph, const Engine& engine,
               const Record& variant_pack);

// Checks that the ranges are apart and in device memory, and returns where.
std::vector<Allocation> Locate(const Locked& gpu, std::vector<std::span<std::byte>> ranges);

}  // namespace convserve::stand_in
