#pragma once

// gRPC's view of a call, in our terms.

#include <grpcpp/server_context.h>

#include <memory>

#include "kernels/tensor/error.h"
#include "server/net/connections.h"
#include "server/pipeline/headers.h"

namespace convserve {

Header HeaderOf(const grpc::ServerContextBase& context, const char* name);
Time DeadlineOf(const grpc::ServerContextBase& context);
bool IsCompressed(grpc::ServerContextBase& context);

std::shared_ptr<Connection> ConnectionOf(const grpc::ServerContextBase& context,
                                         const Connections& connections);
Caller CallerOf(grpc::ServerContextBase& context, const Connection& connection);

// Also marks a refusal that may be tried again.
grpc::Status ToStatus(const Error& error, grpc::ServerContextBase& context);

// Why a transfer was stopped.
Error ErrorOf(Transfer::Stage stage, Transfer::Fault fault);

}  // namespace convserve
