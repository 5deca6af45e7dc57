#pragma once

#include <memory>
#include <string>

#include "base/result.h"

struct ssl_ctx_st;
struct ssl_st;

namespace dsec::http {

// The settings of TLS for one side of many connections.
//
// Peers need no certificates. They use TLS 1.3 with a key that both derive from the cluster's
// secret and the server's name, so each proves that it knows the secret without sending it, and a
// client reaches the node that it means.
class Tls {
 public:
  using Session = std::unique_ptr<ssl_st, void (*)(ssl_st*)>;
  // Files in PEM. Both are empty for none.
  struct Certificate {
    std::string chain;
    std::string key;
  };

  // With a `secret` it also takes peers.
  static Result<std::shared_ptr<const Tls>> ForServer(const Certificate& own, std::string secret,
                                                      std::string name);
  // With no `authority` it trusts the host's.
  static Result<std::shared_ptr<const Tls>> ForClient(const std::string& authority,
                                                      const Certificate& own);
  static Result<std::shared_ptr<const Tls>> ForPeer(std::string secret);

  // This must outlive the session. `server` is for a client, and must outlive it too: the host
  // that a certificate has to name, or a peer's name.
  Result<Session> Begin(int fd, const std::string* server) const;
  bool WantsPeer() const { return !secret_.empty(); }

  Tls(std::string secret, std::string name);

 private:
  static unsigned OfferKey(ssl_st* session, const char* hint, char* identity, unsigned room,
                           unsigned char* key, unsigned key_room);
  static unsigned FindKey(ssl_st* session, const char* identity, unsigned char* key, unsigned room);
  static const Tls& Of(ssl_st* session);
  unsigned KeyFor(const std::string& name, unsigned char* key, unsigned room) const;
  Result<> Present(const Certificate& own);

  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
  std::string secret_;
  std::string name_;
};

// Why OpenSSL's last call on this thread failed.
std::string TlsFailure();

}  // namespace dsec::http
