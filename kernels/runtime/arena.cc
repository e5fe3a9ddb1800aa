#include "kernels/runtime/arena.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace convserve {

int64_t ArenaLayout::Take(int64_t bytes) {
  auto gap = gaps_.end();
  if (const auto fit = by_bytes_.lower_bound({bytes, 0}); fit != by_bytes_.end()) {
    gap = gaps_.find(fit->second);
  } else if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    gap = std::prev(gaps_.end());
  }
  if (gap == gaps_.end()) return std::exchange(size_, size_ + bytes);
  const auto [offset, room] = *gap;
  Erase(gap);
  if (room > bytes) Give(offset + bytes, room - bytes);
  size_ = std::max(size_, offset + bytes);
  return offset;
}

void ArenaLayout::Give(int64_t offset, int64_t bytes) {
  if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
    bytes += after->second;
    Erase(after);
  }
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    --before;
    if (before->first + before->second == offset) {
      offset = before->first;
      bytes += before->second;
      Erase(before);
    }
  }
  gaps_.emplace(offset, bytes);
  by_bytes_.emplace(bytes, offset);
}

void ArenaLayout::Erase(Gaps::iterator gap) {
  by_bytes_.erase({gap->second, gap->first});
  gaps_.erase(gap);
}

}  // namespace convserve
