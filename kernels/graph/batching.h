#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/graph/graph.h"

namespace convserve {

// The proof that a graph treats its samples apart, and the graph for one sample that follows from
// it.
//
// It watches a graph being built for some number of samples, which axis 0 of each input counts.
// Each op says where the axes of its operands go, so the samples can be followed through [T, N, C]
// and [N * heads, T, D]. The graph that comes out keeps them outermost in every tensor, and so
// takes any number of them.
//
// With one sample, such a graph is right whatever the ops do. It is still withheld if an op works
// along the samples' own axis, since the author then meant something else for several.
class Batching {
 public:
  // All of the tensors of `watched` are contiguous.
  Batching(const GraphBuilder& watched, int64_t samples, Folder folder);

  void AddInput(ValueId input);
  // For each node of `watched`, the folded ones too.
  void Follow(const Node& node);
  // `shape` is a constant that lists the sizes of `value`.
  void NoteShape(ValueId value, ValueId shape);
  // `value` is a constant of a shape that `sizes` gave.
  void NoteSizedBy(ValueId value, ValueId sizes);
  // `value` is a constant list whose length is the number of samples, or follows from it.
  void NoteNumbering(ValueId value);

  // `value` loses its axes of size 1, which for a lone sample may include the samples' own.
  void NoteSqueeze(ValueId value);

  // Whether the number of samples went into a constant.
  bool CountsSamples(ValueId constant) const { return marks_.contains(constant); }
  bool HoldsSamples(ValueId value, int64_t axis) const;
  // Fails the proof, for what the watched graph cannot show. `reason` follows the node's label.
  void Fail(const std::string& reason);
  void SetLabel(const std::shared_ptr<const std::string>& label);

  struct Result {
    GraphPointer graph;  // for one sample; null if the proof failed
    std::string reason;  // and then why
  };
  // The first of `outputs` have names, and must hold the samples on axis 0. The rest may anywhere.
  Result Finish(const std::vector<ValueId>& outputs, const std::vector<std::string>& names) &&;

 private:
  struct Place {
    // The axis that holds the samples, as a bit. With one sample: each axis of size 1 that may.
    uint32_t axes = 0;
    int64_t outer = 1;  // the factor of that axis that lies outside the samples
    ValueId twin = 0;   // in the new graph, with the samples and its own axis 0 merged
    std::shared_ptr<const std::string> failure = nullptr;
  };

  Place Locate(const Node& node) const;
  Place LocateReshape(const Node& node) const;
  Shape SampleShape(ValueId value, const Place& place) const;
  ValueId OneSampleOf(ValueId constant, int64_t axis, int64_t outer);
  ValueId Repeated(ValueId constant);
  ValueId Emit(const Node& node, const Place& place);
  void FollowMarks(const Node& node);
  void Mark(ValueId value, ValueId marks);

  const GraphBuilder& watched_;
  const int64_t samples_;
  GraphBuilder builder_;
  absl::flat_hash_map<ValueId, Place> places_;
  // For a constant that the number of samples went into: a bool constant that says where.
  absl::flat_hash_map<ValueId, ValueId> marks_;
  absl::flat_hash_set<ValueId> sized_;  // the constants with the samples' count as their first size
  std::optional<ValueId> first_input_;
  std::shared_ptr<const std::string> label_;
  std::string failure_;
};

}  // namespace convserve
