#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <optional>
#include <string_view>

#include "server/pipeline/config.h"

namespace convserve {

// Plain text, TLS or mutual TLS. Refuses a certificate or key that cannot be used.
std::shared_ptr<grpc::ServerCredentials> Credentials(const Config& config);

std::optional<std::string_view> Header(const grpc::ServerContextBase& context, const char* name);

// OK if no token is required or the call bears it; else UNAUTHENTICATED.
grpc::Status CheckToken(const Config& config, const grpc::ServerContextBase& context);

}  // namespace convserve
