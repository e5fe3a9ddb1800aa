#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace convserve {

// How --memory-limit is shared out. The parts add up to the whole.
struct Budget {
  // How many calls may wait for the same memory.
  static constexpr size_t kWaitingCalls = 1024;

  int64_t total = 0;

  int64_t max_request() const { return std::min<int64_t>(256 << 20, total / 8); }

  // Requests being read, and then waiting to be given tensor memory.
  int64_t receive() const { return total / 4; }
  // The inputs and outputs of admitted calls, until their replies are sent.
  int64_t tensors() const { return total / 16 * 5; }
  // Each of those two pools has this much more, for small calls alone.
  int64_t small_lane() const { return total / 32; }
  // What may have arrived of requests that have no memory yet, on top of what those two pools have
  // free. This is beside the parts.
  int64_t unread() const { return std::max<int64_t>(total / 8, 64 << 20); }

  int64_t store() const { return total / 8; }
  // On a GPU these two are shares of the card's memory instead.
  int64_t arena() const { return total / 8; }
  int64_t packed() const { return total / 8; }
  // A server of models may pack this much more. What it uses of that, `receive` does without.
  int64_t packed_loan() const { return total / 8; }
  // On a GPU this takes their place in the host's: memory that the card reads and writes by itself.
  int64_t pinned() const { return std::min<int64_t>(total / 8, 1 << 30); }

  // Models' own weights are beside the parts. So are these two, for each model: what it may compute
  // from constants, and what it may keep for the shapes and dtypes that it has been called with.
  int64_t folded() const { return total / 4; }
  int64_t model_variants() const { return total / 128; }

  // While a model's answers on a GPU are checked, the CPU's run may take this much for its working
  // memory, and as much for its packed weights.
  int64_t check() const { return total / 4; }

  // The steps that cached plans may hold. Their generated code is beside the parts.
  int64_t steps() const { return std::clamp<int64_t>(total >> 20, 512, 4096); }
};

}  // namespace convserve
