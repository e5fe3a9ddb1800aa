#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/runtime/lru_cache.h"
#include "kernels/tensor/error.h"
#include "server/models/variant.h"
#include "server/models/warm_up.h"

namespace convserve {

// An ONNX model, compiled for whichever inputs it is called with. Thread-safe.
class Model {
 public:
  // An input or output. An axis of any size is -1.
  struct Port {
    std::string name;
    TensorType type;

    // Refuses an input of another shape.
    void CheckShape(const TensorType& given) const;
  };

  // What one call runs.
  struct Program {
    GraphPointer graph;
    int64_t rows = 0;
    std::vector<TensorType> outputs;
    // The graph has one more output for each. If any of its bytes is not 0, the call fails so.
    std::vector<std::string> checks;
  };

  // Values for inputs that have a default, by name.
  using Overrides = std::map<std::string, std::shared_ptr<const Constant>>;

  // Compiles the network once, and warms it on the engine, which must outlive it. Refuses what we
  // lack, what does not fit, and what fails its check.
  Model(onnx::Network network, ModelSettings settings, Engine& engine);

  // Compiles and runs one more call, before any caller's.
  void Warm(std::span<const TensorType> types, const Scalings& scalings, Engine& engine) const;

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // The type of an input that a call may leave out, if there is one of that name.
  std::optional<TensorType> DefaultOf(const std::string& name) const;
  // Whether axis 0 of all inputs and outputs counts independent samples, and otherwise why not.
  bool batched() const { return unbatched_.empty(); }
  const std::string& unbatched() const { return unbatched_; }
  // Why no guess at its open sizes could warm it, or else empty. Its first call compiles it.
  const std::string& cold() const { return cold_; }
  const CheckResult& check() const { return warmth_.check; }
  bool gives_probabilities() const { return network_.gives_probabilities; }
  int64_t weight_bytes() const { return first_.graph ? first_.graph->ConstantBytes() : 0; }
  int64_t packed_bytes() const { return warmth_.packed_bytes; }

  // `types` has one for each input. Beside its own dtype, a float input takes uint8 and the other
  // floats, and an image may be channels-last. Refuses any other mismatch. Without `may_import`,
  // gives nothing for types that it has not kept.
  std::optional<Program> Compile(std::span<const TensorType> types, const Overrides& overrides = {},
                                 bool may_import = true, const Scalings& scalings = {}) const;

 private:
  // What a variant is for. With `by_sample`, axis 0 of each type is 1.
  struct Key {
    std::vector<TensorType> types;
    onnx::Overrides overrides;
    bool by_sample = false;
    Scalings scalings = {};  // only of inputs that are not of the model's own dtype

    Digest Hash() const;
  };

  // Takes the model's plans and packed weights off the device when it goes, even by a refusal.
  class Tenancy {
   public:
    explicit Tenancy(Device& device);
    Tenancy(const Tenancy&) = delete;
    Tenancy& operator=(const Tenancy&) = delete;
    ~Tenancy() { device_.Forget(owner_); }

    uint64_t owner() const { return owner_; }

   private:
    Device& device_;
    uint64_t owner_;
  };

  std::string WhyNoSamples() const;
  void CompileFirst();
  void CompileAt(const std::vector<Shape>& shapes);
  void DescribePorts();
  bool HaveOneBatch(std::span<const TensorType> types) const;
  Variant Import(const Key& key) const;
  std::optional<Variant> Find(const Key& key, bool may_import) const;
  int64_t ShareWeights(Variant& variant) const;

  const Tenancy tenancy_;
  ModelSettings settings_;
  // Its steps and weights go once no call can need another import, which frees what was folded.
  onnx::Network network_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::string unbatched_;
  std::string cold_;
  Warmth warmth_;
  Variant first_;
  Key first_key_;
  absl::flat_hash_map<Digest, std::shared_ptr<const Constant>> weights_;  // those of first_

  mutable std::mutex import_mutex_;  // An import may copy the weights, so there is one at a time.
  mutable std::mutex mutex_;
  mutable LruCache<Variant> variants_;
};

// Whether `shape` is one that `declared`, with its open axes, allows.
bool Fits(const Shape& shape, const Shape& declared);

// In quotes, for a message.
template <typename Port>
std::string Names(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(Quoted(port.name));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace convserve
