#pragma once

#include <cstdint>

namespace convserve {

enum class Priority { kHigh, kNormal, kLow };

// Whose turn a call takes. The numbers mean nothing but equality.
struct Caller {
  Priority priority = Priority::kNormal;
  uint64_t address = 0;
  uint64_t connection = 0;

  bool operator==(const Caller&) const = default;
};

}  // namespace convserve
