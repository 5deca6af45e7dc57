#pragma once

#include <string>
#include <string_view>

#include "http/message.h"
#include "model/local_node.h"

namespace dsec::e2b {

// A sandbox's tokens follow from its id and a secret of the node's, so none is stored.
class Tokens {
 public:
  static Result<Tokens> Open(const std::string& data_dir);

  // "ID.PROJECT.HASH". Older clients send nothing else, and only with its project can a sandbox
  // that has ended be asked why.
  std::string Access(const std::string& id, const std::string& project) const;
  // Empty unless it is that sandbox's token.
  std::string ProjectIn(std::string_view token, const std::string& id) const;
  std::string Traffic(std::string_view id) const { return Derive("traffic", id); }

  // The live sandbox whose token signed a request for /files; empty for none. Such a URL names no
  // sandbox, so each is tried unless `hint` is one.
  Result<std::string> FindSigner(const LocalNode& node, std::string_view method,
                                 const http::Pairs& query, const std::string& hint) const;

 private:
  explicit Tokens(std::string secret) : secret_(std::move(secret)) {}
  std::string Derive(std::string_view purpose, std::string_view id) const;

  std::string secret_;
};

// In a time that does not tell how much of `offered` is right.
bool IsSameToken(std::string_view offered, std::string_view token);

}  // namespace dsec::e2b
