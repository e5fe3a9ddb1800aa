#include "kernels/tensor/digest.h"

#include <openssl/evp.h>

#include <memory>

#include "kernels/tensor/error.h"

namespace convserve {

Digest Sha256(std::initializer_list<std::string_view> parts) {
  // Fetched once: EVP_sha256() would look the algorithm up, under a lock, on every use.
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  bool ok = context != nullptr && EVP_DigestInit_ex(context.get(), kAlgorithm, nullptr) == 1;
  for (const std::string_view part : parts) {
    ok = ok && EVP_DigestUpdate(context.get(), part.data(), part.size()) == 1;
  }
  Digest digest{};
  if (!ok || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) {
    throw Error(ErrorCode::kInternal, "OpenSSL could not compute a SHA-256");
  }
  return digest;
}

}  // namespace convserve
