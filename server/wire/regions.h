#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

namespace convserve::wire {

// Part of a POSIX shared memory object. It is copied with pread and pwrite and never mapped, since
// its owner may shrink it, which would turn a load or a store into SIGBUS. Thread-safe.
class Region {
 public:
  struct Place {
    std::string name;
    std::string key;
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  // Refuses a key that is a path, and a place that lies outside its object.
  explicit Region(Place place);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  const Place& place() const { return place_; }

  // The bytes must lie inside the region. These refuse one that is closed, shrunk or removed.
  void Read(uint64_t offset, std::span<char> to) const;
  void Write(uint64_t offset, std::span<const std::byte> from) const;

  // Waits for the copies that are under way.
  void Close();

 private:
  void CheckWhole() const;
  template <typename Copy, typename Byte>
  void Transfer(Copy copy, uint64_t offset, std::span<Byte> bytes) const;

  const Place place_;
  mutable std::shared_mutex mutex_;
  int descriptor_ = -1;
};

// The regions that callers have registered, by name. Thread-safe.
class Regions {
 public:
  void Register(Region::Place place);
  // An empty name means all. One that is unknown is no fault.
  void Unregister(const std::string& name);

  // Refuses an unknown name.
  std::shared_ptr<const Region> Find(const std::string& name) const;
  std::vector<Region::Place> List() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Region>> regions_;
};

}  // namespace convserve::wire
