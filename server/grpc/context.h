#pragma once

// gRPC's view of a call, in our terms.

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>

#include "kernels/tensor/error.h"
#include "server/net/connections.h"
#include "server/pipeline/headers.h"
#include "server/wire/methods.h"

namespace convserve {

Header HeaderOf(const grpc::ServerContextBase& context, const char* name);
Time DeadlineOf(const grpc::ServerContextBase& context);
bool IsCompressed(grpc::ServerContextBase& context);
// The refusal of such a call.
Error Compressed();

std::shared_ptr<Connection> ConnectionOf(const grpc::ServerContextBase& context,
                                         const Connections& connections);
Caller CallerOf(grpc::ServerContextBase& context, const Connection& connection);

// Also marks a refusal that may be tried again.
grpc::Status ToStatus(const Error& error, grpc::ServerContextBase& context);

// Clears `bytes`, once that gives work.
wire::Decoded ParseMessage(const wire::Method& method, grpc::ByteBuffer& bytes,
                           wire::Resources& resources);
grpc::ByteBuffer ToBuffer(const wire::Reply& reply);

}  // namespace convserve
