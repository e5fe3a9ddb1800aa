#pragma once

#include <string_view>

#include "server/http/routes.h"
#include "server/http/server.h"
#include "server/wire/work.h"

namespace convserve::http {

struct Request {
  const Match& match;
  Header content_encoding;
  Header json_bytes;  // Inference-Header-Content-Length
  std::string_view body;
};

// Whether a body in this Content-Encoding can be read.
bool CanInflate(Header content_encoding);

// Decodes a request for one of wire::Methods(). The work's reply is the response's body, and making
// it also sets the rest of `response`, which must outlive the work. Throws Error.
wire::Decoded Decode(const Request& request, wire::Resources& resources, Response& response);

}  // namespace convserve::http
