#include "api/e2b/tokens.h"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/text.h"

namespace dsec::e2b {

Result<Tokens> Tokens::Open(const std::string& data_dir) {
  constexpr std::string_view kFormat = "dsec token secret 1\n";
  constexpr size_t kSecretBytes = 32;
  const std::string file = data_dir + "/token-secret";
  Result<std::string> text = ReadFile(AT_FDCWD, file);
  if (!text && text.error().system_error == ENOENT) {
    text = std::string(kFormat) + RandomHex(kSecretBytes);
    DSEC_TRY(ReplaceFile(AT_FDCWD, file, *text, 0600));
  }
  if (!text) return Fail(text.error());
  if (text->starts_with(kFormat) && text->size() >= kFormat.size() + kSecretBytes)
    return Tokens(*text);
  return Fail(Code::kInternal, file + " is in a format that this version of dsec cannot read");
}

// The secret comes last, where no longer message can be made from the hash.
std::string Tokens::Derive(std::string_view purpose, std::string_view id) const {
  return Sha256Hex(fmt::format("{} {} {}", purpose, id, secret_));
}

std::string Tokens::Access(const std::string& id, const std::string& project) const {
  const std::string names = id + "." + project;
  return names + "." + Derive("access", names);
}

std::string Tokens::ProjectIn(std::string_view token, const std::string& id) const {
  const std::vector<std::string_view> parts = Split(token, '.');
  if (parts.size() != 3) return "";
  std::string project(parts[1]);
  return IsSameToken(token, Access(id, project)) ? project : "";
}

Result<std::string> Tokens::FindSigner(const LocalNode& node, std::string_view method,
                                       const http::Pairs& query, const std::string& hint) const {
  const std::string_view offered = http::FindHeader(query, "signature");
  const std::string_view expiry = http::FindHeader(query, "signature_expiration");
  if (offered.empty()) {
    return Fail(Code::kUnauthenticated,
                "send the sandbox's token as X-Access-Token, or use a signed URL");
  }
  constexpr size_t kLongestPath = 4096;  // It is hashed for every sandbox.
  if (http::FindHeader(query, "path").size() + http::FindHeader(query, "username").size() +
          expiry.size() >
      kLongestPath) {
    return Fail(Code::kInvalidArgument, "the path, user and expiry are longer than 4096 bytes");
  }
  if (!expiry.empty() && static_cast<double>(ParseInt(expiry).value_or(0)) < WallTime()) {
    return Fail(Code::kUnauthenticated, "the signature is already expired");
  }
  const std::string before =
      fmt::format("{}:{}:{}:", http::FindHeader(query, "path"), method == "GET" ? "read" : "write",
                  http::FindHeader(query, "username"));
  const std::string after = expiry.empty() ? "" : fmt::format(":{}", expiry);
  for (const std::string& id : hint.empty() ? node.LiveIds() : std::vector{hint}) {
    Sha256 hash;
    for (const std::string& part : {before, Access(id, node.ProjectOf(id)), after})
      hash.Update(part);
    std::string signature = "v1_" + ToBase64(hash.Finish());
    signature.pop_back();  // Its padding.
    if (IsSameToken(offered, signature)) return id;
  }
  return "";
}

bool IsSameToken(std::string_view offered, std::string_view token) {
  return offered.size() == token.size() &&
         CRYPTO_memcmp(offered.data(), token.data(), token.size()) == 0;
}

}  // namespace dsec::e2b
