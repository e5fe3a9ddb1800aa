#pragma once

// The contract's tensors, to and from ours.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "convserve/v1/convserve.pb.h"
#include "kernels/tensor/tensor.h"
#include "server/wire/reply.h"
#include "server/wire/tensor_store.h"

namespace convserve::wire {

// The unspecified value gives `fallback`. An unknown one is refused by the name of `field`.
DType DecodeDType(std::string_view field, v1::Dtype dtype, DType fallback);
Format DecodeFormat(std::string_view field, v1::MemoryFormat format, Format fallback);

// Its type is as the caller gave it, so [C, H, W] may be channels-last here.
struct Input {
  TensorType type;
  std::shared_ptr<const std::string> bytes;
  std::function<void()> fill = nullptr;  // If set, `bytes` is empty until this has run.
};

// These take the bytes out of `tensor`, and look it up or store it if it says so.
Input DecodeInput(std::string_view field, v1::Tensor& tensor, TensorStore& store);
std::shared_ptr<const Constant> DecodeConstant(std::string_view field, v1::Tensor& tensor,
                                               TensorStore& store);

// A map's entries, with those that are ids last. So what a call brings is stored even if it then
// fails for an unknown id, and a caller who sends its tensors a few at a time gets through.
using Tensors = google::protobuf::Map<std::string, v1::Tensor>;
std::vector<Tensors::value_type*> IdsLast(Tensors& tensors);

v1::Dtype EncodeDType(DType dtype);
std::string EncodeId(const Digest& id);

// How an output goes back.
struct Output {
  TensorType type;
  bool as_numbers = false;

  // The memory that the output and its encoding take. Refuses numbers past the output limit.
  int64_t ReplyBytes() const;
  Reply Encode(const Buffer& bytes) const;
};

}  // namespace convserve::wire
