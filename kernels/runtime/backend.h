// What a kind of device must provide. `Device` and `Runner` build on these two interfaces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "kernels/ops/op.h"
#include "kernels/runtime/fallbacks.h"
#include "kernels/runtime/step.h"
#include "kernels/tensor/clock.h"

namespace convserve {

// Memory of a back end, aligned to kAlignment. It must not outlive the back end.
using Buffer = std::shared_ptr<std::byte>;

struct DeviceInfo {
  std::string name;         // "cpu" or "cuda:0"
  std::string description;  // for people: the model, library versions, threads
  // The device's own memory. With 0, steps read and write host memory.
  int64_t memory_bytes = 0;
  // The inputs and outputs of one batch should stay under this.
  int64_t batch_bytes = 0;
  bool replays = false;  // whether Stream::Capture may be used
  // The channels that a convolution pads a picture's to. Null if it takes them as they come.
  PictureDepth picture_depth = nullptr;

  bool shares_host_memory() const { return memory_bytes == 0; }
};

// The points in a batch at which a stream notes the time.
enum class Mark { kBegun, kUploaded, kComputed };

// Queues launches that were captured earlier, as one.
using Replay = std::function<void()>;

// One worker's queue of work, with its library handles and staging memory. Work runs in the order
// it was issued. One thread uses a stream at a time. Failures throw Error; after any but
// kDeviceLost the stream stays usable.
class Stream {
 public:
  virtual ~Stream() = default;

  // Makes the calling thread the stream's user, and ends the transfers that a failure left open.
  virtual void Begin() = 0;

  // `op` has accepted `operands` and inferred `output`, and none of them is empty.
  virtual Step Prepare(const Op& op, Operands operands, const TensorType& output) = 0;

  // Gathers `parts` end to end at `to`. They may be freed once this returns, except that those from
  // Backend::AllocatePinned must last until Wait or Begin.
  virtual void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) = 0;
  // Scatters the bytes at `from` over `parts`, which are complete after Wait.
  virtual void Download(const std::byte* from, std::span<const std::span<std::byte>> parts) = 0;
  virtual void Fill(std::byte* to, int64_t bytes, std::byte value) = 0;
  // Waits for all work issued so far.
  virtual void Wait() = 0;

  // Notes when the work issued so far ends. Between may be asked after Wait.
  virtual void Note(Mark mark) = 0;
  virtual Duration Between(Mark from, Mark to) = 0;

  // Records the steps that `launch` runs, in place of running them. The result holds their
  // addresses, and keeps nothing alive that they point to.
  virtual Replay Capture(const std::function<void()>& launch) = 0;
};

// Thread-safe, and outlives its streams.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual std::unique_ptr<Stream> OpenStream() = 0;
  // For a thread that has begun on a stream.
  virtual Buffer Allocate(int64_t bytes) = 0;
  // Host memory that streams upload and download without a copy of their own. Null if there is no
  // gain in that, or none is left.
  virtual Buffer AllocatePinned(int64_t bytes) = 0;
  // The batch size to prepare for when `samples` are wanted. Rounding up keeps plans few.
  virtual int64_t PlannedSamples(int64_t samples) const = 0;
  virtual Fallbacks& fallbacks() = 0;
};

}  // namespace convserve
