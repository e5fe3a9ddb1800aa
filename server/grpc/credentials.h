#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "server/pipeline/config.h"

namespace convserve {

// Plain text, TLS or mutual TLS. Refuses a certificate or key that cannot be used.
std::shared_ptr<grpc::ServerCredentials> Credentials(const Config& config);

}  // namespace convserve
