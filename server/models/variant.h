#pragma once

#include <map>
#include <span>
#include <vector>

#include "server/models/onnx/network.h"
#include "server/models/settings.h"

namespace convserve {

// What is done to a picture's levels on the device: level * gain + bias, for each channel.
struct Scaling {
  std::vector<double> gains;  // empty for nothing
  std::vector<double> biases;
  bool planar = true;  // whether the channels are axis 1, or else axis 3

  void AddTo(Hasher& hasher) const {
    const auto& [all_gains, all_biases, is_planar] = *this;
    hasher.Add(all_gains, all_biases, is_planar);
  }
};
using Scalings = std::map<size_t, Scaling>;  // by input

// A network, compiled for inputs of some shapes.
struct Variant : onnx::Imported {
  // The graph for one sample of `shapes`, or else why the network does not treat its samples apart.
  // Axis 0 of each is kOpenAxis, or else the one size that the network declares.
  static Variant ForOneSample(const onnx::Network& network, std::vector<Shape> shapes,
                              const onnx::Overrides& overrides, const ModelSettings& settings);
  static Variant Whole(const onnx::Network& network, const std::vector<Shape>& shapes,
                       const onnx::Overrides& overrides, const ModelSettings& settings);

  // Applies the settings' precision, and what the device wants.
  void FitDevice(const ModelSettings& settings);
  // Converts each input of a variant that fits the device from another type.
  void Adapt(std::span<const TensorType> types, const Scalings& scalings,
             const ModelSettings& settings);
};

}  // namespace convserve
