#pragma once

// The Open Inference Protocol's system shared memory.

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/wire/inference_tensors.h"
#include "server/wire/regions.h"

namespace convserve::wire {

// Where in a region a tensor lies.
class SharedBytes {
 public:
  SharedBytes(std::shared_ptr<const Region> region, uint64_t offset, int64_t size)
      : region_(std::move(region)), offset_(offset), size_(size) {}

  int64_t size() const { return size_; }
  std::string Read() const;
  void Write(const std::byte* from, int64_t bytes) const;
  // For the response, once `bytes` have been written.
  void Describe(int64_t bytes, Parameters& parameters) const;

 private:
  std::shared_ptr<const Region> region_;
  uint64_t offset_;
  int64_t size_;
};

bool IsShared(const Parameters& parameters);
// Nothing if a tensor's parameters name no region.
std::optional<SharedBytes> FindShared(const std::string& field, const Parameters& parameters,
                                      const Resources& resources);

Decoded DecodeRegister(inference::SystemSharedMemoryRegisterRequest& request, Resources& resources);
Decoded DecodeUnregister(inference::SystemSharedMemoryUnregisterRequest& request,
                         Resources& resources);
Decoded DecodeRegions(inference::SystemSharedMemoryStatusRequest& request, Resources& resources);
Decoded DecodeCudaUnregister(inference::CudaSharedMemoryUnregisterRequest& request,
                             Resources& resources);

}  // namespace convserve::wire
