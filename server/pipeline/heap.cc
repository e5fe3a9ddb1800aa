#include "server/pipeline/heap.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

// TCMalloc's. It is null under a sanitizer.
extern "C" [[gnu::weak]] void MallocExtension_ReleaseFreeMemory();

namespace convserve {

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

void TrimHeap() {
  if (MallocExtension_ReleaseFreeMemory != nullptr) MallocExtension_ReleaseFreeMemory();
}

void HeapTrimmer::Poll() {
  const int64_t resident = ResidentBytes();
  least_ = std::min(least_, resident);
  // What a trim has left is in use, so the next waits for growth.
  if (resident <= std::max(limit_, least_ + limit_ / 8)) return;
  TrimHeap();
  least_ = ResidentBytes();
}

}  // namespace convserve
