#pragma once

// What becomes of freed memory: it is kept for the next call, unless that breaks the budget.

#include <cstdint>

#include "server/scheduler/budget.h"

namespace convserve {

int64_t ResidentBytes();

// Call it before any other thread exists.
void KeepFreedMemory(const Budget& budget);

// Blocks of mixed sizes leave holes in the heap that no budget counts. Not thread-safe.
class HeapTrimmer {
 public:
  explicit HeapTrimmer(const Budget& budget) : limit_(budget.total) {}

  // Gives the holes back to the kernel if the process has outgrown the budget. Call it often.
  void Poll();

 private:
  int64_t limit_;
  int64_t least_ = 0;  // resident since the last trim
};

}  // namespace convserve
