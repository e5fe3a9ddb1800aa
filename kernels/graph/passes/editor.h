#pragma once

#include <cstdint>
#include <vector>

#include "kernels/graph/passes/passes.h"
#include "kernels/graph/rewriter.h"

namespace convserve {

// A copy of a graph whose nodes a pass may overwrite, as long as their readers still accept them. A
// pattern is replaced by overwriting its last node; Finish drops those that are then unused.
class Editor {
 public:
  explicit Editor(const Graph& original);

  // The node that computes `value`, if it is a T and nothing else reads it.
  template <typename T>
  const Node* Sole(ValueId value) const {
    const Node* node = value < uses_.size() && uses_[value] == 1 ? producers_[value] : nullptr;
    return node != nullptr && std::holds_alternative<T>(node->op) ? node : nullptr;
  }

  // The same, whoever else reads it.
  template <typename T>
  const Node* Producer(ValueId value) const {
    const Node* node = value < producers_.size() ? producers_[value] : nullptr;
    return node != nullptr && std::holds_alternative<T>(node->op) ? node : nullptr;
  }

  ValueId AddConstant(std::shared_ptr<const Constant> constant);
  GraphPointer Finish() const { return Rewriter(graph).Run(); }

  Graph graph;

 private:
  std::vector<const Node*> producers_;
  std::vector<int> uses_;
};

}  // namespace convserve
