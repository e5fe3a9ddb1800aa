#include "server/http/write_json.h"

#include <fmt/compile.h>

#include <cmath>
#include <cstring>
#include <iterator>
#include <vector>

#include "kernels/tensor/element.h"
#include "server/http/json_text.h"
#include "server/wire/shared_memory.h"

namespace convserve::http {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

// JSON has no numbers for these three, so they are strings, as in protobuf's JSON.
template <typename T>
void AppendNumber(T number, std::string& json) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(number)) {
      json += std::isnan(number) ? R"("NaN")" : number > 0 ? R"("Infinity")" : R"("-Infinity")";
      return;
    }
    // Many readers take "-0" for an integer, and lose its sign.
    if (number == 0 && std::signbit(number)) return void(json += "-0.0");
  }
  fmt::format_to(std::back_inserter(json), FMT_COMPILE("{}"), number);
}

template <typename T>
std::string Number(T number) {
  std::string json;
  AppendNumber(number, json);
  return json;
}

// `index` is -1 for a field that is no list.
std::string Value(const pb::Message& message, const Field& field, int index) {
  const pb::Reflection& fields = *message.GetReflection();
  const auto get = [&](auto one, auto listed) -> decltype(auto) {
    return index < 0 ? (fields.*one)(message, &field) : (fields.*listed)(message, &field, index);
  };
  using R = pb::Reflection;
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32: return Number(get(&R::GetInt32, &R::GetRepeatedInt32));
    case Field::CPPTYPE_INT64: return Number(get(&R::GetInt64, &R::GetRepeatedInt64));
    case Field::CPPTYPE_UINT32: return Number(get(&R::GetUInt32, &R::GetRepeatedUInt32));
    case Field::CPPTYPE_UINT64: return Number(get(&R::GetUInt64, &R::GetRepeatedUInt64));
    case Field::CPPTYPE_DOUBLE: return Number(get(&R::GetDouble, &R::GetRepeatedDouble));
    case Field::CPPTYPE_FLOAT: return Number(get(&R::GetFloat, &R::GetRepeatedFloat));
    case Field::CPPTYPE_BOOL: return Number(get(&R::GetBool, &R::GetRepeatedBool));
    case Field::CPPTYPE_ENUM: return JsonText(get(&R::GetEnum, &R::GetRepeatedEnum)->name());
    case Field::CPPTYPE_STRING: return JsonText(get(&R::GetString, &R::GetRepeatedString));
    case Field::CPPTYPE_MESSAGE: break;
  }
  return ToJson(index < 0 ? fields.GetMessage(message, &field)
                          : fields.GetRepeatedMessage(message, &field, index));
}

std::string Whole(const pb::Message& message, const Field& field, bool keyed) {
  if (!field.is_repeated()) return Value(message, field, -1);
  const pb::Reflection& fields = *message.GetReflection();
  std::vector<std::string> items(fields.FieldSize(message, &field));
  for (int i = 0; i < std::ssize(items); ++i) {
    if (!field.is_map()) {
      items[i] = Value(message, field, i);
      continue;
    }
    const pb::Message& entry = fields.GetRepeatedMessage(message, &field, i);
    const std::string key = Value(entry, *field.message_type()->map_key(), -1);
    if (keyed) items[i] = (key.starts_with('"') ? key : JsonText(key)) + ":";
    items[i] += Value(entry, *field.message_type()->map_value(), -1);
  }
  return field.is_map() && keyed ? fmt::format("{{{}}}", fmt::join(items, ","))
                                 : fmt::format("[{}]", fmt::join(items, ","));
}

// Each is followed by a comma.
void AppendElements(const inference::ModelInferResponse::InferOutputTensor& output,
                    std::string_view bytes, std::string& json) {
  if (output.datatype() == "BYTES") {
    for (const std::string& text : wire::SplitTexts(output.name(), bytes))
      json += JsonText(text) + ",";
    return;
  }
  const DType dtype = wire::DecodeType(output.name(), output.datatype(), output.shape()).dtype;
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    for (size_t i = 0; i < bytes.size(); i += sizeof(T)) {
      T element;
      std::memcpy(&element, &bytes[i], sizeof(T));
      if constexpr (std::is_same_v<T, Bool>) {
        AppendNumber(element.bits != 0, json);
      } else {
        AppendNumber(Convert<std::conditional_t<std::is_integral_v<T>, int64_t, float>>(element),
                     json);
      }
      json += ',';
    }
  });
}

// Ends a list whose items are each followed by a comma.
void EndList(std::string& json) {
  if (json.ends_with(',')) json.pop_back();
  json += ']';
}

}  // namespace

std::string ToJson(const pb::Message& message) {
  const pb::Descriptor& type = *message.GetDescriptor();
  std::vector<std::string> members;
  for (int i = 0; i < type.field_count(); ++i) {
    const Field& field = *type.field(i);
    if (field.has_presence() && !message.GetReflection()->HasField(message, &field)) continue;
    members.push_back(fmt::format(R"("{}":{})", field.name(), Whole(message, field, true)));
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

std::string ToJson(const pb::Message& message, const std::string& field) {
  return Whole(message, *message.GetDescriptor()->FindFieldByName(field), false);
}

std::string ToJson(const inference::ModelInferResponse& header,
                   std::span<const wire::Reply> contents, const std::vector<bool>& binary) {
  std::string json = "{";
  const auto out = std::back_inserter(json);
  if (!header.id().empty()) fmt::format_to(out, R"("id":{},)", JsonText(header.id()));
  fmt::format_to(out, R"("model_name":{},"model_version":{},"outputs":[)",
                 JsonText(header.model_name()), JsonText(header.model_version()));
  for (int i = 0; i < header.outputs_size(); ++i) {
    const auto& output = header.outputs(i);
    fmt::format_to(out, R"({{"name":{},"datatype":"{}","shape":[{}],)", JsonText(output.name()),
                   output.datatype(), fmt::join(output.shape(), ","));
    if (const wire::Parameters& shared = output.parameters(); wire::IsShared(shared)) {
      fmt::format_to(out,
                     R"("parameters":{{"shared_memory_region":{},"shared_memory_byte_size":{}}})",
                     JsonText(shared.at("shared_memory_region").string_param()),
                     shared.at("shared_memory_byte_size").int64_param());
    } else if (binary[i]) {
      fmt::format_to(out, R"("parameters":{{"binary_data_size":{}}})", contents[i].size());
    } else {
      json += R"("data":[)";
      AppendElements(output, contents[i].Joined(), json);
      EndList(json);
    }
    json += "},";
  }
  EndList(json);
  return std::move(json) + '}';
}

}  // namespace convserve::http
