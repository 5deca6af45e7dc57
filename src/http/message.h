#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace dsec::http {

using Pairs = std::vector<std::pair<std::string, std::string>>;

// How a connection is protected. A peer has shown that it knows the cluster's secret.
enum class Security : uint8_t { kPlain, kTls, kPeer };

// The first header of that name, in any case; empty if there is none.
std::string_view FindHeader(const Pairs& headers, std::string_view name);

struct Trace;

// All of a request but its body.
struct Request {
  std::string id;  // The client's X-Request-Id if that is a plain word, else a new one.
  std::string method;
  std::string path;   // Still percent-encoded.
  std::string query;  // The same, without the "?".
  Pairs headers;
  std::optional<uint64_t> content_length;
  Security security = Security::kPlain;
  Trace* trace = nullptr;  // Its server's. See trace.h.

  std::string_view Header(std::string_view name) const { return FindHeader(headers, name); }
};

// All of another server's response but its body.
struct ResponseHead {
  int status = 0;
  Pairs headers;
  std::optional<uint64_t> content_length;
};

// The server adds X-Request-Id and the headers that frame the body.
struct Response {
  int status = 200;
  std::string_view content_type;
  std::string body;
  Pairs headers;                        // Written as they are, so never with a line break.
  std::optional<uint64_t> unsent_size;  // For a HEAD: of the body that a GET would have had.
};

bool EqualIgnoringCase(std::string_view a, std::string_view b);

}  // namespace dsec::http
