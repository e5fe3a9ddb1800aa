#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/models/config.h"
#include "server/models/labels.h"
#include "server/models/model.h"

namespace convserve {

// A model's inputs and outputs as its callers see them, which a config may narrow or reshape.
struct Interface {
  struct Port : Model::Port {
    // The model's side of a reshape. Its open axes are those of `type`, in order.
    std::optional<Shape> reshape = {};
    Labels labels = {};

    // The type in which the model takes a call's input, and in which a call gets the model's
    // output. They refuse a shape that the config rules out.
    TensorType Inward(TensorType given) const;
    TensorType Outward(TensorType computed) const;
  };

  // Refuses a config that does not describe the model.
  Interface(const Model& model, const ModelConfig& config);

  // `config`, with all that it left unsaid. `max_batch` stands in for its max_batch_size.
  ModelConfig Complete(ModelConfig config, int64_t max_batch) const;

  // The inputs of each call that the config asks for, or describes wholly, as the model takes them.
  std::vector<std::vector<TensorType>> WarmUps(const ModelConfig& config) const;

  // Whether Triton's protocol takes axis 0 for the batch, and so leaves it out of `dims`.
  bool batch_axis;
  std::vector<Port> inputs;  // These two are in the model's order.
  std::vector<Port> outputs;
};

}  // namespace convserve
