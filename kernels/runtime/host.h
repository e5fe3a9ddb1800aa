// What is the same for every back end whose memory the host can touch.
#pragma once

#include <array>
#include <utility>

#include "kernels/runtime/backend.h"

namespace convserve {

Buffer AllocateHost(int64_t bytes);

// Does its work at once, on the calling thread. A subclass says how to prepare a step.
class HostBackend : public Backend {
 public:
  explicit HostBackend(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<Stream> OpenStream() override;
  Buffer Allocate(int64_t bytes) override { return AllocateHost(bytes); }
  Buffer AllocatePinned(int64_t /*bytes*/) override { return nullptr; }
  int64_t PlannedSamples(int64_t samples) const override { return samples; }
  Fallbacks& fallbacks() override { return fallbacks_; }

  // As Stream::Prepare.
  virtual Step Prepare(const Op& op, Operands operands, const TensorType& output) = 0;

 private:
  DeviceInfo info_;
  Fallbacks fallbacks_;
};

}  // namespace convserve
