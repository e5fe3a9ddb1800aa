#pragma once

// What both protocols do to run a model.

#include <map>
#include <string>
#include <vector>

#include "server/models/version.h"
#include "server/wire/tensor.h"
#include "server/wire/work.h"

namespace convserve::wire {

// The version that a call is to run. The call's subject keeps it.
const ModelVersion& ChooseVersion(const std::string& name, const std::string& version,
                                  const Resources& resources);

// Pictures, by the name of their input.
using Files = std::map<std::string, std::vector<std::string>>;

// Sets all of `work` but its reply, and gives the types of the model's outputs. The weights are not
// charged to the call. Refuses inputs that are not the model's. Gives nothing if the call needs
// compiling.
std::optional<std::vector<TensorType>> BindModel(const ModelVersion& version,
                                                 std::map<std::string, Input> inputs,
                                                 Files pictures, const Resources& resources,
                                                 Work& work);

// The place of the port of this name. `what` is "input" or "output", for the refusal.
size_t FindPort(std::string_view what, const std::vector<Interface::Port>& ports,
                const std::string& name);

}  // namespace convserve::wire
