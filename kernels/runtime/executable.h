#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "kernels/graph/graph.h"
#include "kernels/runtime/backend.h"
#include "kernels/runtime/plan.h"

namespace convserve {

// Some rows of one request. The pointers are to row 0 of its inputs and outputs, in host memory.
struct Piece {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  int64_t first_row = 0;
  int64_t rows = 0;
};

int64_t RowsIn(std::span<const Piece> pieces);

// A plan with its weights bound, for one stream. Once it recurs on a device that can replay, it is
// one launch. It keeps alive every buffer that such a replay points to.
//
// Each function is given a graph with the digest that this was made for. Only the stream's user may
// call them, but any thread may destroy it.
class Executable {
 public:
  Executable(std::shared_ptr<const Plan> plan, Stream& stream, uint64_t owner)
      : plan_(std::move(plan)), stream_(stream), owner_(owner) {}

  const Plan& plan() const { return *plan_; }
  const Stream& stream() const { return stream_; }
  uint64_t owner() const { return owner_; }

  // `weights` has one for each value: a node's packing under its output, and the constants that
  // steps read as they are.
  void Bind(std::vector<Buffer> weights) {
    weights_ = std::move(weights);
    bound_ = !weights_.empty();
  }
  bool bound() const { return bound_; }
  // Holds the weights of the executable that this replaces until Bind, so none is packed again.
  void Succeed(Executable& outdated) { weights_ = outdated.weights_; }

  void Upload(const Graph& graph, std::span<const Piece> pieces, std::byte* arena);
  void Download(const Graph& graph, std::span<const Piece> pieces, const std::byte* arena);

  // Runs each step, or returns false once `stop` is seen between two. With `in_place`, the inputs
  // and outputs are that piece's, not the arena's.
  bool Launch(const Graph& graph, int64_t rows, std::byte* arena, const Piece* in_place = nullptr,
              const std::stop_token& stop = {});

  // Whether the next batch should be the one to try a replay.
  bool ripe() const { return state_ == State::kLaunched; }
  bool replays() const { return state_ == State::kReplays; }
  // Computes all of the plan's rows, in the arena that it was captured for.
  void Replay() { replay_(); }

  // Captures the launches and replays them. The arena holds the pieces' inputs, and the pieces hold
  // what Launch gave for all of the plan's rows. Unless the replay gives the same bytes, this says
  // why not, and the executable keeps to plain launches.
  std::optional<std::string> TryReplay(const Graph& graph, std::span<const Piece> pieces,
                                       const Buffer& arena);

  // Lets go of the arena. A later batch may capture again.
  void DropReplay();

 private:
  enum class State { kNew, kLaunched, kReplays, kPlain };

  bool GaveTheSame(const Graph& graph, std::span<const Piece> pieces);

  std::shared_ptr<const Plan> plan_;
  Stream& stream_;
  uint64_t owner_;
  std::vector<Buffer> weights_;
  bool bound_ = false;
  Buffer arena_;
  convserve::Replay replay_;  // After what it points to, so that it goes first.
  State state_ = State::kNew;
};

}  // namespace convserve
