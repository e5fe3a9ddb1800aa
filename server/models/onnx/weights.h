#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "server/models/onnx/network.h"

namespace convserve::onnx {

// A clone made without Git LFS has these in place of large files.
void RefuseLfsPointer(std::istream& file, const std::string& shown);

// Reads the tensors of one model.
class WeightReader {
 public:
  explicit WeightReader(Origin origin) : origin_(std::move(origin)) {}

  // Takes the bytes out of `tensor`. Refuses a damaged one. One of a dtype that we lack is
  // Unusable, so that the nodes which read it can be named.
  Literal Read(::onnx::TensorProto& tensor);

 private:
  std::string ReadExternal(const ::onnx::TensorProto& tensor, int64_t bytes) const;
  std::filesystem::path Locate(const std::string& location) const;

  Origin origin_;
  int64_t bytes_ = 0;
};

}  // namespace convserve::onnx
