#include "server/pipeline/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace convserve {

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// By default glibc gives large blocks back to the kernel, and the next message pays to fault them
// in again. With one arena, a block that one thread frees is there for all.
void KeepFreedMemory(const Budget& budget) {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  // That is the highest threshold. Holes left by larger blocks are affordable only with ample
  // memory.
  if (budget.total >= int64_t{4} << 30) mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, budget.max_request());
  // NOLINTEND(concurrency-mt-unsafe)
}

void HeapTrimmer::Poll() {
  const int64_t resident = ResidentBytes();
  least_ = std::min(least_, resident);
  // What a trim has left is in use, so the next waits for growth.
  if (resident <= std::max(limit_, least_ + limit_ / 8)) return;
  malloc_trim(0);
  least_ = ResidentBytes();
}

}  // namespace convserve
