#pragma once

#include <cstdint>
#include <string>

#include "http/message.h"

namespace dsec::e2b {

inline constexpr int kEnvdPort = 49983;

// What a request is for. E2B's clients send all of these to the one URL.
struct Address {
  enum class Kind : uint8_t {
    kOther,    // Not E2B's.
    kControl,  // With an API key.
    kUpload,   // A file of a template's build, for `node`.
    kEnvd,     // Processes and files, with the sandbox's token. A signed URL names no sandbox.
    kPort,     // Any request at all, for a server in the sandbox.
  };

  Kind kind = Kind::kOther;
  std::string sandbox;
  std::string node;
  int port = 0;
  bool by_host = false;  // To a browser the request is then for an origin of the sandbox's own.
};

Address AddressOf(const http::Request& request);

bool IsCreate(const http::Request& request);
bool IsListing(const http::Request& request);
// The sandbox in a path beneath /sandboxes or /v2/sandboxes; else empty.
std::string SandboxInPath(const http::Request& request);

}  // namespace dsec::e2b
