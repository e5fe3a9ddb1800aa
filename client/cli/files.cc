#include "client/cli/files.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>
#include <utility>

#include "client/cli/npy.h"
#include "client/cli/picture.h"
#include "client/cli/random.h"
#include "client/cli/terminal.h"

namespace convserve::cli {
namespace {

namespace fs = std::filesystem;
using client::Error;
using client::MemoryFormat;
using client::Tensor;

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

constexpr size_t kMaxFileBytes = INT32_MAX;

[[noreturn]] void ThrowErrno() { throw std::system_error(errno, std::generic_category()); }

// Puts the file's name in front of whatever goes wrong.
template <typename Work>
auto Naming(std::string_view verb, const fs::path& path, const Work& work) {
  const auto named = [&](const std::string& cause) {
    return Error(fmt::format("cannot {} {}: {}", verb, path.string(), cause));
  };
  try {
    return work();
  } catch (const std::system_error& error) {
    throw named(error.code().message());
  } catch (const Error& error) {
    throw named(error.what());
  } catch (const pictures::Fault& fault) {
    throw named(fault.what());
  }
}

std::string Contents(const fs::path& path) {
  const auto check = [](size_t size) {
    if (size > kMaxFileBytes) throw Error("it is past the limit of 2 GiB");
  };
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) ThrowErrno();
  if (fs::is_regular_file(path)) check(fs::file_size(path));
  std::string contents;
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    check(contents.append(block.data(), count).size());
  }
  if (std::ferror(file.get())) ThrowErrno();
  return contents;
}

Tensor AsChannelsLast(const Tensor& array) {
  client::Shape shape = array.shape();
  if (shape.size() != 3 && shape.size() != 4) {
    throw Error("channels_last needs the axes H, W, C or N, H, W, C, but it is " + ToString(array));
  }
  std::rotate(shape.end() - 3, shape.end() - 1, shape.end());
  return {array.dtype(), shape, array.bytes(), MemoryFormat::kChannelsLast};
}

void Replace(const fs::path& target, const std::string& contents) {
  const fs::path draft =
      target.parent_path() / fmt::format(".convserve-{:08x}", std::random_device()());
  const File file(std::fopen(draft.c_str(), "wbx"));
  if (!file) ThrowErrno();
  try {
    if (fs::exists(target)) fs::permissions(draft, fs::status(target).permissions());
    if (std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
        std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0) {
      ThrowErrno();
    }
    fs::rename(draft, target);
  } catch (...) {
    fs::remove(draft);
    throw;
  }
}

}  // namespace

std::string ReadFile(const fs::path& path) {
  return Naming("read", path, [&] { return Contents(path); });
}

Tensor ReadTensor(const fs::path& path, MemoryFormat npy_format) {
  const Loaded loaded = Load(path, npy_format);
  if (const auto* picture = std::get_if<pictures::Picture>(&loaded)) return ToTensor(*picture);
  return Naming("read", path, [&] { return ForAnOp(std::get<Tensor>(loaded)); });
}

Loaded Load(const fs::path& path, MemoryFormat npy_format) {
  const auto ordered = [&](const Tensor& array) {
    return Loaded{npy_format == MemoryFormat::kChannelsLast ? AsChannelsLast(array) : array};
  };
  return Naming("read", path, [&] {
    if (path.string().starts_with(kRandomPrefix)) return ordered(ParseRandom(path.string()));
    const std::string file = Contents(path);
    if (file.starts_with(kNpyMagic)) return ordered(DecodeNpy(file));
    if (pictures::IsPicture(file)) {
      pictures::Picture picture = pictures::Decode(file, true);
      if (picture.lost_transparency) {
        Complain(fmt::format("the transparency of {} is ignored", path.string()));
      }
      return Loaded{std::move(picture)};
    }
    if (file.empty()) throw Error("it is empty");
    if (file.starts_with("PK")) throw Error("it is a zip archive, as .npz is; use numpy.save");
    throw Error("it is not a .npy, JPEG, PNG or WebP file");
  });
}

Output::Output(fs::path path, bool normalize) : path_(std::move(path)), normalize_(normalize) {
  const std::string extension = absl::AsciiStrToLower(path_.extension().string());
  png_ = extension == ".png";
  Naming("write", path_, [&] {
    if (!png_ && extension != ".npy") throw Error("expected a name that ends in .npy or .png");
    if (!png_ && normalize) throw Error("--normalize is only for a .png file");
    if (fs::exists(path_) && !fs::is_regular_file(path_)) throw Error("it is not a regular file");
    if (access(fs::absolute(path_).parent_path().c_str(), W_OK) != 0) ThrowErrno();
  });
}

void Output::Write(const Tensor& tensor) const {
  Naming("write", path_, [&] {
    // A link stays a link, and what it points to is replaced.
    Replace(fs::weakly_canonical(path_), png_ ? EncodePng(tensor, normalize_) : EncodeNpy(tensor));
  });
}

}  // namespace convserve::cli
