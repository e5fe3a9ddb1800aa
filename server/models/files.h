#pragma once

// Reading files that others may be writing.

#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace convserve {

// Changes whenever a file is written, replaced, or reached through a link that has moved. It is all
// zeros for a file that is not there.
using Stamp = std::array<int64_t, 5>;
using Stamps = std::map<std::filesystem::path, Stamp>;

Stamp StampOf(const std::filesystem::path& file);
// Whether each file is still as it was stamped.
bool Current(const Stamps& stamps);

// Opens files under one folder, and remembers how each was just before, even if it was absent.
class FileReader {
 public:
  explicit FileReader(std::filesystem::path root) : root_(std::move(root)) {}

  // For a file that something else reads.
  void Note(const std::filesystem::path& file) { stamps_.try_emplace(file, StampOf(file)); }

  // Refuses what is no regular file, or has over `most_bytes`. `limit` ends that refusal.
  std::ifstream Open(const std::filesystem::path& file, int64_t most_bytes,
                     std::string_view limit = "");
  // A small file, less UTF-8's byte order mark. Nothing if there is none. Refuses UTF-16.
  std::optional<std::string> Text(const std::filesystem::path& file);

  // For messages.
  std::string Shown(const std::filesystem::path& file) const;
  const Stamps& stamps() const { return stamps_; }

 private:
  std::filesystem::path root_;
  Stamps stamps_;
};

// One string that is not UTF-8 would make a whole reply unreadable, so this escapes such a one.
std::string AsText(const std::string& bytes);

}  // namespace convserve
