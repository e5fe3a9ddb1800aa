// Any bytes, sent to any method, are refused as bad input or are computed and answered.

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "server/wire/growth.h"
#include "tests/fuzz/answer.h"
#include "tests/fuzz/request_input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace wire = convserve::wire;
  using google::protobuf::io::ArrayInputStream;
  const auto input = convserve::testing::SplitInput(data, size);
  if (input.first == nullptr) return 0;
  convserve::testing::Answer([&](wire::Resources& resources) {
    const auto& [method, bytes] = input;
    ArrayInputStream scanned(bytes.data(), std::ssize(bytes));
    wire::CheckGrowth(*method, scanned, wire::kMostGrowth * std::ssize(bytes));
    ArrayInputStream parsed(bytes.data(), std::ssize(bytes));
    return method->Parse(parsed, resources);
  });
  return 0;
}
