#include "client/cpp/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <grpcpp/security/credentials.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include "convserve/error.h"

namespace convserve::client {
namespace {

std::string ReadPem(const std::string& name, const std::filesystem::path& path) {
  if (path.empty()) return "";
  const std::ifstream file(path);
  if (!file)
    throw Error(name + " " + path.string() + ": " + std::generic_category().message(errno));
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

// gRPC accepts any text here, and later fails each call without saying why.
void CheckFiles(const Access& access) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> owner(SSL_CTX_new(TLS_client_method()),
                                                                SSL_CTX_free);
  SSL_CTX* context = owner.get();
  // Without this, OpenSSL asks at the terminal for an encrypted key's password.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  const auto require = [](int result, const std::string& message) {
    ERR_clear_error();
    if (result != 1) throw Error(message);
  };
  if (!access.ca.empty()) {
    require(SSL_CTX_load_verify_file(context, access.ca.c_str()),
            "ca " + access.ca.string() + " holds no PEM certificate");
  }
  if (access.cert.empty()) return;
  require(SSL_CTX_use_certificate_chain_file(context, access.cert.c_str()),
          "cert " + access.cert.string() + " holds no usable PEM certificate");
  require(SSL_CTX_use_PrivateKey_file(context, access.key.c_str(), SSL_FILETYPE_PEM) == 1
              ? SSL_CTX_check_private_key(context)
              : 0,
          "key " + access.key.string() + " is not the unencrypted PEM key of cert " +
              access.cert.string());
}

bool UsesTls(const Access& access) {
  return access.tls || !access.ca.empty() || !access.cert.empty();
}

}  // namespace

std::shared_ptr<grpc::ChannelCredentials> Credentials(const Access& access) {
  if (access.cert.empty() != access.key.empty()) throw Error("give both cert and key, or neither");
  if (!UsesTls(access)) return grpc::InsecureChannelCredentials();
  const grpc::SslCredentialsOptions options = {.pem_root_certs = ReadPem("ca", access.ca),
                                               .pem_private_key = ReadPem("key", access.key),
                                               .pem_cert_chain = ReadPem("cert", access.cert)};
  CheckFiles(access);
  return grpc::SslCredentials(options);
}

std::string Authorization(const Access& access) {
  if (!access.token) return "";
  // Editors on Windows begin a file with a byte-order mark.
  const std::string token(
      absl::StripAsciiWhitespace(absl::StripPrefix(*access.token, "\xEF\xBB\xBF")));
  if (token.empty()) throw Error("the token is empty");
  if (!std::all_of(token.begin(), token.end(), absl::ascii_isprint)) {
    throw Error("the token must be one line of printable ASCII");
  }
  return "Bearer " + token;
}

bool MustStayLocal(const Access& access) {
  return access.token && !UsesTls(access) && !access.private_link;
}

bool IsLocal(const std::string& address) {
  const std::string lower = absl::AsciiStrToLower(address);
  if (lower.starts_with("unix:") || lower.starts_with("unix-abstract:")) return true;
  absl::string_view rest = lower;
  for (const char* scheme : {"dns:///", "ipv4:", "ipv6:"}) {
    if (absl::ConsumePrefix(&rest, scheme)) break;
  }
  int port = 0;
  const size_t colon = rest.rfind(':');
  const bool has_port = colon != rest.npos && absl::SimpleAtoi(rest.substr(colon + 1), &port);
  const std::string host(has_port ? rest.substr(0, colon) : rest);
  in_addr digits{};
  return host == "localhost" || host == "[::1]" || host == "[::]" || host == "0.0.0.0" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &digits) == 1);
}

}  // namespace convserve::client
