#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/graph/graph.h"
#include "kernels/runtime/backend.h"
#include "kernels/runtime/lru_cache.h"
#include "kernels/runtime/plan.h"
#include "kernels/tensor/clock.h"

namespace convserve {

// Some rows of one request. The pointers are to row 0 of its inputs and outputs, in host memory.
struct Piece {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  int64_t first_row = 0;
  int64_t rows = 0;
};

struct Timings {
  Duration prepare{};  // finding or making the plan and the packed constants
  Duration upload{};
  Duration compute{};
  Duration download{};

  Duration total() const { return prepare + upload + compute + download; }
  Timings& operator+=(const Timings& other);
};

struct RunnerLimits {
  int64_t arena_bytes = 0;  // This and the next are of the back end's memory.
  int64_t packed_bytes = 0;
  // Callers choose the shapes, and a step can hold generated code, so the steps kept are bounded.
  int64_t steps = 512;
};

struct RunnerStats {
  CacheStats plans;
  CacheStats packed;
  int64_t arena_bytes = 0;
};

// Runs batches on one back end, and keeps what makes the next one quick: plans, packed constants
// and an arena. Once those are warm it allocates no tensor memory. Not thread-safe.
class Runner {
 public:
  Runner(std::unique_ptr<Backend> backend, RunnerLimits limits);

  // Computes the pieces, none of them empty, as one batch, or as several if the arena's limit
  // requires. Returns once their outputs are written. Refuses a graph whose single row is too
  // large.
  Timings Run(const Graph& graph, std::span<const Piece> pieces);

  const Device& device() const { return backend_->device(); }
  RunnerStats stats() const { return {plans_.stats(), packed_.stats(), arena_bytes_}; }

 private:
  const Plan& PlanFor(const Graph& graph, int64_t rows);
  Timings RunInHalves(const Graph& graph, std::span<const Piece> pieces);
  Buffer Allocate(int64_t bytes);
  Buffer Packed(const Digest& key, const Packing& packing, std::span<const Tensor> constants);
  // One for each value: a node's packing under its output, and the constants that steps read as
  // they are.
  std::vector<Buffer> PackedFor(const Graph& graph, const Plan& plan);
  void Compute(const Graph& graph, const Plan& plan, int64_t rows, const Piece* in_place,
               const std::vector<Buffer>& packed);
  void Upload(const Graph& graph, const Plan& plan, std::span<const Piece> pieces);
  void Download(const Graph& graph, const Plan& plan, std::span<const Piece> pieces);

  std::unique_ptr<Backend> backend_;  // First, so that it outlives its steps and buffers.
  RunnerLimits limits_;
  LruCache<Plan> plans_;
  LruCache<Buffer> packed_;
  Buffer arena_;
  int64_t arena_bytes_ = 0;
};

}  // namespace convserve
