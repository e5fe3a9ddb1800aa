#pragma once

// The Open Inference Protocol's tensors and parameters, to and from ours.

#include <map>
#include <string>

#include "inference/inference.pb.h"
#include "server/wire/model.h"

namespace convserve::wire {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// 0 if there is none of that name.
uint64_t CountOf(const Parameters& parameters, const std::string& name);

const char* DatatypeOf(DType dtype);

// Refuses BYTES, which is no dtype.
TensorType DecodeType(const std::string& field, const std::string& datatype,
                      const google::protobuf::RepeatedField<int64_t>& shape);

template <typename Message>
void Describe(const std::string& name, const TensorType& type, Message& message) {
  message.set_name(name);
  message.set_datatype(DatatypeOf(type.dtype));
  message.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}

// The texts of a tensor of BYTES, each of which follows its length.
std::vector<std::string> SplitTexts(const std::string& field, std::string_view bytes,
                                    size_t most = SIZE_MAX);
void AppendText(std::string_view text, std::string& bytes);

struct Inputs {
  std::map<std::string, Input> tensors;
  Files pictures;
};

// Takes the bytes out of `request`. Gives nothing if that is slow, and the resources forbid it.
std::optional<Inputs> DecodeInputs(inference::ModelInferRequest& request,
                                   const Resources& resources);

}  // namespace convserve::wire
