#include "server/models/files.h"

#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <google/protobuf/stubs/common.h>
#include <sys/stat.h>

#include <algorithm>
#include <sstream>
#include <system_error>

#include "kernels/tensor/error.h"
#include "kernels/tensor/tensor.h"

namespace convserve {
namespace {

namespace fs = std::filesystem;
using google::protobuf::internal::IsStructurallyValidUTF8;

constexpr int64_t kLargestText = 16 << 20;

int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

}  // namespace

// Copying tools set the time of modification, but cannot set the time of change.
Stamp StampOf(const fs::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) return {};
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          Nanoseconds(status.st_mtim), Nanoseconds(status.st_ctim)};
}

bool Current(const Stamps& stamps) {
  return std::ranges::all_of(stamps,
                             [](const auto& file) { return StampOf(file.first) == file.second; });
}

std::ifstream FileReader::Open(const fs::path& file, int64_t most_bytes, std::string_view limit) {
  Note(file);
  std::error_code error;
  // This also refuses what is no regular file, where opening might block.
  const auto bytes = static_cast<int64_t>(fs::file_size(file, error));
  if (error) Refuse("{} cannot be read: {}", Shown(file), error.message());
  if (bytes > most_bytes) {
    Refuse("{} is {}; the limit is {}{}", Shown(file), BytesToString(bytes),
           BytesToString(most_bytes), limit);
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) Refuse("{} cannot be read: {}", Shown(file), std::generic_category().message(errno));
  return stream;
}

std::optional<std::string> FileReader::Text(const fs::path& file) {
  Note(file);
  // A link that leads nowhere is a file that cannot be read.
  std::error_code error;
  if (fs::symlink_status(file, error).type() == fs::file_type::not_found) return std::nullopt;
  const std::string text = (std::ostringstream() << Open(file, kLargestText).rdbuf()).str();
  if (text.find('\0') != std::string::npos) {
    Refuse("{} is not UTF-8 text; save it as that", Shown(file));
  }
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

std::string FileReader::Shown(const fs::path& file) const {
  return Quoted(file.lexically_relative(root_).string());
}

std::string AsText(const std::string& bytes) {
  return IsStructurallyValidUTF8(bytes) ? bytes : absl::CEscape(bytes);
}

}  // namespace convserve
