#pragma once

// What becomes of freed memory: it is kept for the next call, unless that breaks the budget.
//
// The allocator is TCMalloc. glibc's either gives large blocks back to the kernel, so that the next
// message pays to fault them in again, or keeps them in one arena, whose lock every thread takes.

#include <cstdint>

#include "server/scheduler/budget.h"

namespace convserve {

int64_t ResidentBytes();
// Gives the kernel back all that is free.
void TrimHeap();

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
