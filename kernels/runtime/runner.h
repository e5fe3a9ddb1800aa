#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>

#include "kernels/graph/graph.h"
#include "kernels/runtime/device.h"
#include "kernels/tensor/clock.h"

namespace convserve {

struct Timings {
  Duration prepare{};  // finding or making the executable
  Duration upload{};
  Duration compute{};
  Duration download{};

  Duration total() const { return prepare + upload + compute + download; }
  Timings& operator+=(const Timings& other);
};

// One worker's way to a device: a stream and an arena. A warm batch is one look-up, the copies in,
// the launch, the copies out and one wait, and allocates no tensor memory. Not thread-safe.
class Runner {
 public:
  explicit Runner(std::shared_ptr<Device> device);
  // With a device that no other runner shares.
  Runner(std::unique_ptr<Backend> backend, DeviceLimits limits)
      : Runner(std::make_shared<Device>(std::move(backend), limits)) {}
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  // Computes the pieces, none of them empty, as one batch, or as several if the arena's limit
  // requires. Returns once their outputs are written. Refuses a graph whose single row is too
  // large. After `stop` it returns at the next step, and the outputs mean nothing.
  Timings Run(const Graph& graph, std::span<const Piece> pieces, const std::stop_token& stop = {});

  // Plans and packs for a Run of this many rows, or refuses as that would. Returns what the weights
  // count against the device's limit on packed ones.
  //
  // A host's stream has no part in this, so there any thread may call it, for a graph that no Run
  // is using.
  int64_t Prepare(const Graph& graph, int64_t rows);

  Device& device() const { return *device_; }

 private:
  bool InPlace(std::span<const Piece> pieces) const;
  // False if the rows must be split. Refuses a single one that does not fit.
  bool Fits(const Executable& executable, int64_t arena_bytes, int64_t rows);
  Timings RunInHalves(const Graph& graph, std::span<const Piece> pieces,
                      const std::stop_token& stop);
  void GrowArena(int64_t bytes);
  Timings Execute(Executable& executable, const Graph& graph, std::span<const Piece> pieces,
                  const std::stop_token& stop);

  const std::shared_ptr<Device> device_;
  const std::unique_ptr<Stream> stream_;
  Buffer arena_;
  int64_t arena_bytes_ = 0;
};

}  // namespace convserve
