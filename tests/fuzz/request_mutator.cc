// Changing bytes at random seldom gives a valid request with an extreme number in it, so most
// mutations change one field, found through the contract's descriptors.

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <random>
#include <string>

#include "tests/fuzz/request_input.h"

// Absent when the inputs are only replayed.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace convserve::testing {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;
using Random = std::minstd_rand;

std::string Pick(Random& random, std::initializer_list<const char*> choices) {
  return choices.begin()[random() % choices.size()];
}

std::string AnyValue(const Field& field, Random& random) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL: return Pick(random, {"true", "false"});
    case Field::CPPTYPE_ENUM: return std::to_string(random() % 8);
    case Field::CPPTYPE_STRING:
      return Pick(random, {"''", "'x'", "'y'", "'w'", "'gelu'", "'tanh'", "'hardtanh'", "'celu'"});
    case Field::CPPTYPE_FLOAT:
    case Field::CPPTYPE_DOUBLE:
      return Pick(random, {"0", "-1", "0.5", "3", "1e-45", "3e38", "-1e300", "inf", "nan"});
    default:
      const uint64_t near_a_power = (uint64_t{1} << random() % 64) + random() % 3 - 1;
      const uint64_t number = random() % 2 == 0 ? random() % 5 : near_a_power;
      return std::to_string(static_cast<int64_t>(random() % 6 == 0 ? -number : number));
  }
}

// Gives a small tensor the bytes that its shape needs.
void Fit(v1::Tensor& tensor) {
  if (tensor.dtype() < 0 || tensor.dtype() > v1::Dtype_MAX || !tensor.id().empty()) return;
  double bytes = SizeOf(static_cast<DType>(std::max(tensor.dtype() - 1, 0)));
  for (const int64_t axis : tensor.shape()) bytes *= axis;
  if (!(bytes >= 0 && bytes <= 512)) return;
  tensor.clear_values();
  tensor.mutable_data()->resize(static_cast<size_t>(bytes), '\x3f');
}

void Mutate(pb::Message& message, Random& random) {
  const pb::Descriptor& type = *message.GetDescriptor();
  const pb::Reflection& reflection = *message.GetReflection();
  if (type.field_count() == 0) return;
  const Field* field = type.field(random() % type.field_count());
  const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 0;
  if (random() % 16 == 0) {
    count > 0 ? reflection.RemoveLast(&message, field) : reflection.ClearField(&message, field);
  } else if (field->message_type() == nullptr) {
    pb::TextFormat::ParseFieldValueFromString(AnyValue(*field, random), field, &message);
    // That has appended to a list. Mostly, the new entry takes an old one's place.
    if (count > 0 && reflection.FieldSize(message, field) > count && random() % 4 != 0) {
      reflection.SwapElements(&message, field, random() % count, count);
      reflection.RemoveLast(&message, field);
    }
  } else if (!field->is_repeated()) {
    Mutate(*reflection.MutableMessage(&message, field), random);
  } else if (count == 0 || random() % 4 == 0) {
    Mutate(*reflection.AddMessage(&message, field), random);
  } else {
    Mutate(*reflection.MutableRepeatedMessage(&message, field, random() % count), random);
  }
  auto* tensor = dynamic_cast<v1::Tensor*>(&message);
  if (tensor != nullptr && random() % 8 != 0) Fit(*tensor);
}

size_t MutateInput(uint8_t* data, size_t size, size_t max_size, Random random) {
  auto [method, bytes] = SplitInput(data, size);
  if (method == nullptr || random() % 64 == 0) {
    method = &wire::Methods()[random() % wire::Methods().size()];
  }
  const std::unique_ptr<pb::Message> request(method->request().New());
  if (random() % 4 == 0 || !request->ParseFromArray(bytes.data(), std::ssize(bytes))) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  Mutate(*request, random);
  const std::string input = std::string(method->op) + "\n" + request->SerializeAsString();
  return input.copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace
}  // namespace convserve::testing

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return convserve::testing::MutateInput(data, size, max_size, std::minstd_rand(seed));
}
