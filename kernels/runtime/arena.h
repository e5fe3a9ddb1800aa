#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace convserve {

// Chooses offsets in an arena that does not exist yet, reusing the ranges that are given back.
class ArenaLayout {
 public:
  explicit ArenaLayout(int64_t reserved) : size_(reserved) {}

  // The smallest gap that fits, or else the end.
  int64_t Take(int64_t bytes);
  void Give(int64_t offset, int64_t bytes);

  int64_t size() const { return size_; }

 private:
  using Gaps = std::map<int64_t, int64_t>;  // from offset to bytes

  void Erase(Gaps::iterator gap);

  int64_t size_;
  Gaps gaps_;
  std::set<std::pair<int64_t, int64_t>> by_bytes_;
};

}  // namespace convserve
