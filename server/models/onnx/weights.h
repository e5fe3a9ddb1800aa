#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "server/models/onnx/element.h"

namespace convserve::onnx {

// Reads the tensors of one model.
class WeightReader {
 public:
  // `path` is the model's file. `most_bytes` bounds all its tensors together.
  WeightReader(std::filesystem::path path, int64_t most_bytes)
      : path_(std::move(path)), most_bytes_(most_bytes) {}

  // Takes the bytes out of `tensor`. Refuses a damaged one. One of a dtype that we lack is
  // Unusable, so that the nodes which read it can be named.
  Literal Read(::onnx::TensorProto& tensor);

 private:
  std::string ReadExternal(const ::onnx::TensorProto& tensor, int64_t bytes) const;
  std::filesystem::path Locate(const std::string& location) const;

  std::filesystem::path path_;
  int64_t most_bytes_;
  int64_t bytes_ = 0;
};

}  // namespace convserve::onnx
