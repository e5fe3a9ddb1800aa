// Access, as gRPC takes it. Unusable input throws Error, with no secret in it.

#pragma once

#include <memory>
#include <string>

#include "convserve/access.h"

namespace grpc {
class ChannelCredentials;
}

namespace convserve::client {

std::shared_ptr<grpc::ChannelCredentials> Credentials(const Access& access);

// The value of the `authorization` header, or nothing if there is no token.
std::string Authorization(const Access& access);

// Whether there is a token that nothing would protect on a network.
bool MustStayLocal(const Access& access);
// Whether an address is loopback or a Unix socket, with no name to look up but localhost.
bool IsLocal(const std::string& address);

}  // namespace convserve::client
