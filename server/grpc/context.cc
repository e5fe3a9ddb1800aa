#include "server/grpc/context.h"

#include <absl/strings/str_replace.h>
#include <grpc/compression.h>
#include <grpc/grpc_security.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <bit>
#include <string>

#include "server/wire/growth.h"

// gRPC exports this, but has no public way to ask. It hides the header grpc-encoding.
// NOLINTNEXTLINE(readability-identifier-naming)
grpc_compression_algorithm grpc_call_test_only_get_compression_algorithm(grpc_call* call);

namespace convserve {
namespace {

// A status travels as a header, and most clients refuse more than 8 KiB of those.
constexpr size_t kLongestMessage = 2400;

grpc::StatusCode CodeOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return grpc::INVALID_ARGUMENT;
    case ErrorCode::kNotFound: return grpc::NOT_FOUND;
    case ErrorCode::kResourceExhausted: return grpc::RESOURCE_EXHAUSTED;
    case ErrorCode::kDeadlineExceeded: return grpc::DEADLINE_EXCEEDED;
    case ErrorCode::kCancelled: return grpc::CANCELLED;
    case ErrorCode::kUnavailable:
    case ErrorCode::kDeviceLost: return grpc::UNAVAILABLE;
    case ErrorCode::kUnauthenticated: return grpc::UNAUTHENTICATED;
    case ErrorCode::kUnimplemented: return grpc::UNIMPLEMENTED;
    case ErrorCode::kInternal: break;
  }
  return grpc::INTERNAL;
}

}  // namespace

Header HeaderOf(const grpc::ServerContextBase& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return std::nullopt;
  return std::string_view(found->second.data(), found->second.size());
}

Time DeadlineOf(const grpc::ServerContextBase& context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left < std::chrono::hours(24 * 365) ? Clock::now() + left : Time::max();
}

bool IsCompressed(grpc::ServerContextBase& context) {
  return grpc_call_test_only_get_compression_algorithm(context.c_call()) != GRPC_COMPRESS_NONE;
}

Error Compressed() {
  return {ErrorCode::kUnimplemented,
          "this server takes no compressed requests over gRPC; turn compression off"};
}

std::shared_ptr<Connection> ConnectionOf(const grpc::ServerContextBase& context,
                                         const Connections& connections) {
  // Such as ipv4:10.0.0.7:41872, or ipv6:%5B::1%5D:41872.
  const std::string peer = context.peer();
  if (!peer.starts_with("ipv")) return connections.Find({});
  const size_t first = peer.find(':') + 1;
  const size_t last = peer.rfind(':');
  const std::string host =
      absl::StrReplaceAll(peer.substr(first, last - first), {{"%5B", ""}, {"%5D", ""}});
  return connections.Find({host.substr(0, host.find('%')), peer.substr(last + 1)});
}

Caller CallerOf(grpc::ServerContextBase& context, const Connection& connection) {
  if (connection.id() != 0) return {.address = connection.address(), .connection = connection.id()};
  // Peers on a Unix socket have no names, but gRPC keeps one of these for each connection.
  grpc_auth_context* security = grpc_call_auth_context(context.c_call());
  const auto id = std::bit_cast<uintptr_t>(security);
  grpc_auth_context_release(security);
  return {.connection = id};
}

grpc::Status ToStatus(const Error& error, grpc::ServerContextBase& context) {
  if (error.code() == ErrorCode::kResourceExhausted) {
    context.AddTrailingMetadata("convserve-retryable", "true");
  }
  return {CodeOf(error.code()), std::string(error.what()).substr(0, kLongestMessage)};
}

wire::Decoded ParseMessage(const wire::Method& method, grpc::ByteBuffer& bytes,
                           wire::Resources& resources) {
  if (const int64_t limit = resources.folded_bytes;
      static_cast<int64_t>(bytes.Length()) > limit / wire::kMostGrowth) {
    grpc::ProtoBufferReader scanned(&bytes);
    wire::CheckGrowth(method, scanned, limit);
  }
  wire::Decoded decoded;
  {
    grpc::ProtoBufferReader reader(&bytes);
    decoded = method.Parse(reader, resources);
  }
  if (decoded) bytes.Clear();
  return decoded;
}

grpc::ByteBuffer ToBuffer(const wire::Reply& reply) {
  std::vector<grpc::Slice> slices;
  for (const auto& [text, shared, size] : reply.parts()) {
    slices.emplace_back(text);
    if (size == 0) continue;
    slices.emplace_back(
        shared.get(), size, [](void* owner) { delete static_cast<Buffer*>(owner); },
        new Buffer(shared));
  }
  return {slices.data(), slices.size()};
}

}  // namespace convserve
