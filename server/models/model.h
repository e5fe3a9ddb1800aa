#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <filesystem>
#include <istream>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "kernels/runtime/lru_cache.h"
#include "kernels/runtime/runner.h"
#include "server/models/warm_up.h"

namespace convserve {

namespace onnx {
struct Network;
}

// An ONNX model, compiled for whichever inputs it is called with. Thread-safe.
class Model {
 public:
  // An input or output. An axis of any size is -1.
  struct Port {
    std::string name;
    TensorType type;
  };

  // What one call runs.
  struct Program {
    std::shared_ptr<const Graph> graph;
    int64_t rows = 0;
    std::vector<TensorType> outputs;
  };

  // Reads the file that is at `path` from `bytes`, compiles it once, and warms it on each of
  // `runners`. Refuses what we lack, what does not fit, and what fails its check.
  Model(std::istream& bytes, const std::filesystem::path& path, ModelSettings settings,
        Runners runners);
  ~Model();

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // Whether axis 0 of all of those counts independent samples.
  bool batched() const { return first_.any_batch; }
  const CheckResult& check() const { return check_; }
  int64_t weight_bytes() const { return first_.graph->ConstantBytes(); }

  // `types` has one for each input. Beside its own dtype, a float input takes uint8 and the other
  // floats, and an image may be channels-last. Refuses any other mismatch. Without `may_import`,
  // throws NeedsSlowLane for shapes that it has not kept.
  Program Compile(std::span<const TensorType> types, bool may_import = true) const;

 private:
  using Types = std::vector<TensorType>;

  struct Variant {
    std::shared_ptr<const Graph> graph;
    bool any_batch = false;
  };

  Variant ImportFirst() const;
  GraphPointer ForDevice(const Graph& graph) const;
  void DescribePorts();
  void Check(const Port& port, const TensorType& type) const;
  Variant Find(const Types& types, bool may_import) const;
  Variant Import(const std::vector<Shape>& shapes) const;
  int64_t ShareWeights(Variant& variant) const;

  const ModelSettings settings_;
  CheckResult check_;
  // Null once no input can need another import, which frees the weights that were folded.
  std::unique_ptr<const onnx::Network> network_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Variant first_;
  Types first_types_;
  absl::flat_hash_map<Digest, std::shared_ptr<const Constant>> weights_;  // those of first_

  mutable std::mutex import_mutex_;  // An import may copy the weights, so there is one at a time.
  mutable std::mutex mutex_;
  mutable LruCache<Variant> variants_;
};

}  // namespace convserve
