#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/runtime/runner.h"
#include "tests/support/call.h"

namespace convserve::testing {

// A graph, with a caller's memory for it. That memory is aligned for its dtype and no more. Each
// output starts out poisoned, between two guards.
class Request {
 public:
  explicit Request(const Call& call) : Request(BuildGraph(call), call.operands) {}
  // Takes as many of `inputs` as the graph has.
  Request(std::shared_ptr<const Graph> graph, const std::vector<Array>& inputs);
  Request(Request&&) = default;

  const Graph& graph() const { return *graph_; }
  Piece Rows(int64_t first, int64_t count) const { return {inputs_, outputs_, first, count}; }
  Piece Whole() const { return Rows(0, graph_->rows()); }

  // Fails the test if a guard or an input was written to.
  Array Output(size_t index = 0) const;

 private:
  std::shared_ptr<const Graph> graph_;
  std::vector<std::vector<std::byte>> input_memory_;
  std::vector<std::vector<std::byte>> inputs_as_sent_;
  std::vector<std::vector<std::byte>> output_memory_;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
};

// `backend`, except that a step finds its output poisoned and its scratch full of NaNs. What an
// earlier run left in the arena then cannot pass for a result.
std::unique_ptr<Backend> Poisoning(std::unique_ptr<Backend> backend);

}  // namespace convserve::testing
