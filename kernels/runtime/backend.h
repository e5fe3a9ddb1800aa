#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "kernels/ops/op.h"
#include "kernels/runtime/step.h"

namespace convserve {

// Memory of a back end, aligned to kAlignment. It must not outlive the back end.
using Buffer = std::shared_ptr<std::byte>;

Buffer AllocateHost(int64_t bytes);

struct Device {
  std::string name;         // "cpu" or "cuda:0"
  std::string description;  // for people: the model, library versions, threads
  // The device's own memory. With 0, steps read and write host memory.
  int64_t memory_bytes = 0;
  // The inputs and outputs of one batch should stay under this.
  int64_t batch_bytes = 0;

  bool shares_host_memory() const { return memory_bytes == 0; }
};

// One worker's hold on a device: its stream, handles and staging memory. Work runs in the order it
// was issued. One thread uses it at a time. Failures throw Error; after any but kDeviceLost the
// back end stays usable.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Device& device() const = 0;

  // Makes the calling thread the one that uses this back end.
  virtual void Attach() = 0;

  virtual Buffer Allocate(int64_t bytes) = 0;

  // Gathers `parts` end to end at `to`. They may be freed once this returns.
  virtual void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) = 0;

  // Scatters the bytes at `from` over `parts`, which are complete once this returns.
  virtual void Download(const std::byte* from, std::span<const std::span<std::byte>> parts) = 0;

  // Waits for all work issued so far.
  virtual void Synchronize() = 0;

  // The batch size to prepare for when `samples` are wanted. Rounding up keeps plans few.
  virtual int64_t PlannedSamples(int64_t samples) const = 0;

  // `op` has accepted `operands` and inferred `output`, and none of them is empty.
  virtual Step Prepare(const Op& op, Operands operands, const TensorType& output) = 0;
};

}  // namespace convserve
