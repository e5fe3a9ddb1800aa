#include "server/grpc/credentials.h"

#include <openssl/pem.h>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

template <typename T, typename Read>
std::shared_ptr<T> ReadPem(const std::string& text, Read read, void (*free)(T*)) {
  const std::shared_ptr<BIO> source(BIO_new_mem_buf(text.data(), text.size()), BIO_free);
  // With no callback for its passphrase, OpenSSL would ask for one at the terminal.
  return {read(
              source.get(), nullptr, +[](char*, int, int, void*) { return -1; }, nullptr),
          free};
}

// gRPC would fail with no cause named, or only at each handshake.
void CheckPem(const Config& config) {
  const auto certificate = ReadPem(config.tls_cert, PEM_read_bio_X509, X509_free);
  if (!certificate) Refuse("--tls-cert holds no PEM certificate");
  const auto key = ReadPem(config.tls_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) Refuse("--tls-key holds no PEM private key, or one that needs a passphrase");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    Refuse("--tls-key is not the key of the first certificate in --tls-cert");
  }
  if (!config.tls_client_ca.empty() &&
      !ReadPem(config.tls_client_ca, PEM_read_bio_X509, X509_free)) {
    Refuse("--tls-client-ca holds no PEM certificate");
  }
}

}  // namespace

std::shared_ptr<grpc::ServerCredentials> Credentials(const Config& config) {
  if (config.tls_cert.empty()) return grpc::InsecureServerCredentials();
  CheckPem(config);
  grpc::SslServerCredentialsOptions options(
      config.tls_client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                   : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = config.tls_client_ca;
  options.pem_key_cert_pairs = {{config.tls_key, config.tls_cert}};
  return grpc::SslServerCredentials(options);
}

}  // namespace convserve
