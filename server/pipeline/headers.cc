#include "server/pipeline/headers.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <string>

#include "kernels/tensor/digest.h"
#include "kernels/tensor/error.h"
#include "kernels/tensor/tensor.h"

namespace convserve {

void CheckToken(const Config& config, Header authorization) {
  if (config.token.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string header(authorization.value_or(""));
  if (!absl::StartsWithIgnoreCase(header, "bearer ")) {
    throw Error(ErrorCode::kUnauthenticated,
                "this server needs a token, in the header \"authorization: Bearer TOKEN\"");
  }
  // Digests have one length, so the comparison tells nothing of the token's.
  const Digest given = Sha256({std::string_view{header}.substr(kScheme.size())});
  const Digest expected = Sha256({config.token});
  if (CRYPTO_memcmp(given.data(), expected.data(), given.size()) != 0) {
    throw Error(ErrorCode::kUnauthenticated, "the token is wrong");
  }
}

std::optional<int64_t> SizeHint(Header header) {
  if (!header) return std::nullopt;
  int64_t bytes = 0;
  if (!absl::SimpleAtoi({header->data(), header->size()}, &bytes) || bytes < 0) {
    Refuse("the header convserve-request-bytes is {}; expected a count of bytes", Quoted(*header));
  }
  return bytes;
}

void CheckRequestSize(const Budget& budget, int64_t bytes) {
  if (bytes > budget.max_request()) {
    Refuse("the request is {}; the limit is {} (256 MiB, or an eighth of --memory-limit if less)",
           BytesToString(bytes), BytesToString(budget.max_request()));
  }
}

// VERSION-TRACE-PARENT-FLAGS, in lower-case hex. Later versions may add fields.
std::string_view TraceIdOf(Header header) {
  constexpr std::string_view kForm = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const std::string_view text = header.value_or("");
  const auto fits = [](char given, char wanted) {
    return wanted == '-' ? given == '-'
                         : absl::ascii_isxdigit(given) && !absl::ascii_isupper(given);
  };
  if (!std::ranges::equal(text.substr(0, kForm.size()), kForm, fits) || text.starts_with("ff"))
    return "";
  const std::string_view id = text.substr(3, 32);
  return id.find_first_not_of('0') == std::string_view::npos ? "" : id;
}

std::optional<Priority> PriorityOf(Header header) {
  if (!header) return std::nullopt;
  const std::string name = absl::AsciiStrToLower({header->data(), header->size()});
  if (name == "high") return Priority::kHigh;
  if (name == "normal") return Priority::kNormal;
  if (name == "low") return Priority::kLow;
  Refuse("the header convserve-priority is {}; expected high, normal or low", Quoted(*header));
}

}  // namespace convserve
