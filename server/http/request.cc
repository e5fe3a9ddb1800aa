#include "server/http/request.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "server/http/read_json.h"
#include "server/http/write_json.h"
#include "server/models/files.h"
#include "server/wire/inference.h"
#include "server/wire/inference_tensors.h"
#include "server/wire/methods.h"

namespace convserve::http {
namespace {

namespace pb = google::protobuf;

// Parsed JSON can take a dozen times its size.
constexpr int64_t kJsonShare = 8;

std::string CodingOf(Header header) {
  return absl::AsciiStrToLower(std::string(header.value_or("identity")));
}

// Reads gzip and zlib alike. Gives nothing if that would be more than `limit` bytes.
std::optional<std::string> Inflate(std::string_view packed, int64_t limit) {
  constexpr int kEitherFormat = MAX_WBITS + 32;
  z_stream stream{};
  if (inflateInit2(&stream, kEitherFormat) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = packed.size();
  std::string plain;
  std::array<char, 32 << 10> block;
  while (true) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      Refuse("the body is not as its Content-Encoding says: {}",
             stream.msg != nullptr ? stream.msg : "it is cut short");
    }
    plain.append(block.data(), block.size() - stream.avail_out);
    if (std::ssize(plain) > limit) return std::nullopt;
    if (status != Z_STREAM_END) continue;
    if (stream.avail_in == 0) return plain;
    inflateReset(&stream);  // A gzip file may have several members.
  }
}

void ReadPicture(std::string_view query, std::string_view body, v1::ClassifyRequest& request) {
  if (body.empty())
    Refuse("the body is empty; send a picture, as with curl --data-binary @photo.jpg");
  if (body.starts_with("--")) {
    Refuse("the body is a form; send the picture alone, as with curl --data-binary @photo.jpg");
  }
  request.set_picture(body.data(), body.size());
  for (const absl::string_view part : absl::StrSplit(std::string(query), '&')) {
    const std::pair<std::string, std::string> given = absl::StrSplit(part, absl::MaxSplits('=', 1));
    if (given.first != "top") continue;
    int count = 0;
    if (!absl::SimpleAtoi(given.second, &count) || count < 1) {
      Refuse("top is {}; expected a count from 1 up", Quoted(given.second));
    }
    request.set_top(count);
  }
}

// False if that is slow, and the resources forbid it.
bool ReadBody(Header json_bytes, std::string_view body, const wire::Resources& resources,
              pb::Message& message) {
  size_t length = body.size();
  if (json_bytes && (!absl::SimpleAtoi(std::string(*json_bytes), &length) || length == 0 ||
                     length > body.size())) {
    Refuse(
        "the header Inference-Header-Content-Length is {}; expected the length of the JSON, "
        "from 1 to {}",
        Quoted(*json_bytes), body.size());
  }
  const auto bytes = static_cast<int64_t>(length);
  if (const int64_t limit = resources.folded_bytes / kJsonShare; bytes > limit) {
    Refuse(
        "the JSON is {}; the limit is {} (an eighth of the limit on a request), so send tensors as "
        "binary data",
        BytesToString(bytes), BytesToString(limit));
  }
  if (!resources.Affords(bytes * kJsonShare)) return false;
  if (length > 0) ReadJson(body.substr(0, length), body.substr(length), message);
  return true;
}

bool FlagOf(const wire::Parameters& parameters, const std::string& name, bool otherwise) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return otherwise;
  if (!found->second.has_bool_param()) Refuse("the parameter {} must be true or false", name);
  return found->second.bool_param();
}

wire::Decoded DecodeInfer(inference::ModelInferRequest& request, wire::Resources& resources,
                          Response& response) {
  const auto format = [&](const inference::ModelInferResponse& header, int64_t& reply_bytes) {
    const bool usual = FlagOf(request.parameters(), "binary_data_output", false);
    std::vector<bool> binary;
    for (const auto& output : header.outputs()) {
      const auto asked = std::ranges::find_if(
          request.outputs(), [&](const auto& one) { return one.name() == output.name(); });
      binary.push_back(asked == request.outputs().end()
                           ? usual
                           : FlagOf(asked->parameters(), "binary_data", usual));
      if (binary.back() || !output.parameters().empty()) continue;
      const TensorType type{DType::kUInt8, {output.shape().begin(), output.shape().end()}};
      reply_bytes += type.elements() * kElementBytes;
    }
    return [header, binary, &response](std::span<const wire::Reply> contents) {
      wire::Reply reply(ToJson(header, contents, binary));
      if (std::ranges::count(binary, true) == 0) return reply;
      response.content_type = "application/octet-stream";
      response.headers.emplace_back("Inference-Header-Content-Length",
                                    std::to_string(reply.size()));
      for (size_t i = 0; i < contents.size(); ++i) {
        if (binary[i]) reply.Append(contents[i]);
      }
      return reply;
    };
  };
  return wire::DecodeInfer(request, resources, format);
}

// A method's reply, as JSON.
wire::Reply Translate(const wire::Method& method, const Route& route, const wire::Reply& reply,
                      Response& response) {
  std::string name(method.path.substr(1));
  std::ranges::replace(name, '/', '.');
  const pb::Descriptor* type =
      pb::DescriptorPool::generated_pool()->FindMethodByName(name)->output_type();
  const std::unique_ptr<pb::Message> message(
      pb::MessageFactory::generated_factory()->GetPrototype(type)->New());
  if (!message->ParseFromString(reply.Joined()))
    throw Error(ErrorCode::kInternal, "a reply is malformed");
  if (auto* classes = pb::DynamicCastToGenerated<v1::ClassifyResponse>(message.get()))
    classes->clear_stats();
  // The protocol answers this question by its status.
  if (const auto* model =
          pb::DynamicCastToGenerated<inference::ModelReadyResponse>(message.get())) {
    response.status = model->ready() ? 200 : 400;
  }
  return wire::Reply(
      (route.only.empty() ? ToJson(*message) : ToJson(*message, std::string(route.only))) + "\n");
}

}  // namespace

bool CanInflate(Header content_encoding) {
  const std::string coding = CodingOf(content_encoding);
  return coding == "identity" || coding == "gzip" || coding == "deflate";
}

wire::Decoded Decode(const Request& request, wire::Resources& resources, Response& response) {
  const Route& route = *request.match.route;
  const wire::Method& method = wire::Methods()[wire::IndexOf(route.op)];
  std::string_view body = request.body;
  std::optional<std::string> inflated;
  if (!body.empty() && CodingOf(request.content_encoding) != "identity") {
    if (!resources.Affords(std::ssize(body))) return std::nullopt;
    inflated = Inflate(body, resources.MostToBring());
    if (!inflated && !resources.may_compile) return std::nullopt;
    if (!inflated) {
      response.status = 413;
      Refuse("the body inflates to over {}, which is the limit on a request",
             BytesToString(resources.folded_bytes));
    }
    body = *inflated;
  }

  const std::unique_ptr<pb::Message> message(method.request().New());
  if (auto* classify = pb::DynamicCastToGenerated<v1::ClassifyRequest>(message.get())) {
    ReadPicture(request.match.query, body, *classify);
  } else if (!ReadBody(request.json_bytes, body, resources, *message)) {
    return std::nullopt;
  }
  for (const auto& [name, value] : request.match.fields) {
    if (AsText(value) != value) Refuse("the path has {}, which is not UTF-8", Quoted(value));
    message->GetReflection()->SetString(message.get(),
                                        message->GetDescriptor()->FindFieldByName(name), value);
  }
  if (auto* infer = pb::DynamicCastToGenerated<inference::ModelInferRequest>(message.get())) {
    return DecodeInfer(*infer, resources, response);
  }
  wire::Decoded work = method.decode(*message, resources);
  if (work) {
    work->encode = [&, encode = std::move(work->encode)](auto outputs, const v1::Stats& stats) {
      return Translate(method, route, encode(outputs, stats), response);
    };
  }
  return work;
}

}  // namespace convserve::http
