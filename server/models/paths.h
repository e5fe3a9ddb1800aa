#pragma once

#include <algorithm>
#include <filesystem>

namespace convserve {

// By their names alone: no link is followed.
inline bool IsInside(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace convserve
