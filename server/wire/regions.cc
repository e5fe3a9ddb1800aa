#include "server/wire/regions.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve::wire {
namespace {

// Each holds a descriptor.
constexpr size_t kMostRegions = 1024;
constexpr size_t kLongestName = 255;

std::string LastError() { return std::generic_category().message(errno); }

}  // namespace

Region::Region(Place place) : place_(std::move(place)) {
  const std::string file = place_.key.substr(place_.key.starts_with('/') ? 1 : 0);
  if (file.empty() || file == "." || file == ".." ||
      file.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    Refuse("the key is {}; expected one name, with or without a slash before it, and not a path",
           Quoted(place_.key));
  }
  descriptor_ = shm_open(file.c_str(), O_RDWR | O_NONBLOCK, 0);
  if (descriptor_ < 0) {
    Refuse("the shared memory {} cannot be opened: {}", Quoted(place_.key), LastError());
  }
  try {
    CheckWhole();
  } catch (...) {
    Close();
    throw;
  }
}

Region::~Region() { Close(); }

void Region::Close() {
  const std::lock_guard lock(mutex_);
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

void Region::CheckWhole() const {
  if (descriptor_ < 0)
    Refuse("the region {} was unregistered during the call", Quoted(place_.name));
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || status.st_nlink == 0) {
    Refuse("the shared memory {} has been removed", Quoted(place_.key));
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  if (!S_ISREG(status.st_mode) || place_.offset > size || place_.bytes > size - place_.offset) {
    Refuse("the shared memory {} has {} bytes, but the region {} takes {} from offset {}",
           Quoted(place_.key), size, Quoted(place_.name), place_.bytes, place_.offset);
  }
}

template <typename Copy, typename Byte>
void Region::Transfer(Copy copy, uint64_t offset, std::span<Byte> bytes) const {
  const std::shared_lock lock(mutex_);
  CheckWhole();
  for (offset += place_.offset; !bytes.empty();) {
    const ssize_t done = copy(descriptor_, bytes.data(), bytes.size(), offset);
    if (done <= 0) {
      Refuse("the region {} cannot be copied: {}", Quoted(place_.name),
             done == 0 ? "it has been shrunk" : LastError());
    }
    bytes = bytes.subspan(done);
    offset += done;
  }
  CheckWhole();
}

void Region::Read(uint64_t offset, std::span<char> to) const { Transfer(pread, offset, to); }

void Region::Write(uint64_t offset, std::span<const std::byte> from) const {
  Transfer(pwrite, offset, from);
}

void Regions::Register(Region::Place place) {
  if (place.name.empty() || place.name.size() > kLongestName) {
    Refuse("the region's name is {}; expected 1 to {} bytes", Quoted(place.name), kLongestName);
  }
  const auto region = std::make_shared<Region>(std::move(place));
  const std::string& name = region->place().name;
  const std::lock_guard lock(mutex_);
  if (regions_.size() == kMostRegions)
    Refuse("{} regions are registered, which is the limit; unregister one", kMostRegions);
  if (!regions_.emplace(name, region).second) {
    Refuse("the region {} is already registered", Quoted(name));
  }
}

void Regions::Unregister(const std::string& name) {
  std::map<std::string, std::shared_ptr<Region>> gone;
  {
    const std::lock_guard lock(mutex_);
    if (name.empty()) gone.swap(regions_);
    gone.insert(regions_.extract(name));
  }
  for (const auto& entry : gone) entry.second->Close();
}

std::shared_ptr<const Region> Regions::Find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(name);
  if (found != regions_.end()) return found->second;
  throw Error(ErrorCode::kNotFound, fmt::format("no region {} is registered", Quoted(name)));
}

std::vector<Region::Place> Regions::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<Region::Place> places;
  places.reserve(regions_.size());
  for (const auto& entry : regions_) places.push_back(entry.second->place());
  return places;
}

}  // namespace convserve::wire
