#include "http/tls.h"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cstring>

namespace dsec::http {
namespace {

Failure Unusable(std::string_view what, const std::string& file) {
  return Fail(Code::kInvalidArgument,
              fmt::format("cannot use {} as {}: {}", file, what, TlsFailure()));
}

}  // namespace

std::string TlsFailure() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the other side closed the connection";
}

// Sessions are never resumed, so one that counts as reused has used the shared key.
Tls::Tls(std::string secret, std::string name)
    : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free),
      secret_(std::move(secret)),
      name_(std::move(name)) {
  SSL_CTX* context = context_.get();
  if (context == nullptr) throw std::bad_alloc();
  SSL_CTX_set_app_data(context, this);
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20:!PSK");
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  // HTTP's own framing tells a body that broke off.
  SSL_CTX_set_options(context,
                      SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context, 1);
}

Result<> Tls::Present(const Certificate& own) {
  if (own.chain.empty() && own.key.empty()) return {};
  if (own.chain.empty() || own.key.empty()) {
    return Fail(Code::kInvalidArgument, "a certificate for TLS and its key go together");
  }
  // Or OpenSSL would ask for one on the terminal.
  SSL_CTX_set_default_passwd_cb(context_.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context_.get(), own.chain.c_str()) != 1) {
    return Unusable("a certificate", own.chain);
  }
  if (SSL_CTX_use_PrivateKey_file(context_.get(), own.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context_.get()) != 1) {
    return Unusable("the key of " + own.chain, own.key);
  }
  return {};
}

Result<std::shared_ptr<const Tls>> Tls::ForServer(const Certificate& own, std::string secret,
                                                  std::string name) {
  auto tls = std::make_shared<Tls>(std::move(secret), std::move(name));
  DSEC_TRY(tls->Present(own));
  if (tls->WantsPeer()) SSL_CTX_set_psk_server_callback(tls->context_.get(), FindKey);
  return tls;
}

Result<std::shared_ptr<const Tls>> Tls::ForClient(const std::string& authority,
                                                  const Certificate& own) {
  auto tls = std::make_shared<Tls>("", "");
  SSL_CTX* context = tls->context_.get();
  DSEC_TRY(tls->Present(own));
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  const int loaded = authority.empty() ? SSL_CTX_set_default_verify_paths(context)
                                       : SSL_CTX_load_verify_file(context, authority.c_str());
  if (loaded != 1) return Unusable("a certificate authority", authority);
  return tls;
}

Result<std::shared_ptr<const Tls>> Tls::ForPeer(std::string secret) {
  auto tls = std::make_shared<Tls>(std::move(secret), "");
  SSL_CTX* context = tls->context_.get();
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
  // A burst opens thousands of connections. The first of these matches the cipher's strength, at a
  // small part of the cost of P-384, which a host's defaults may put first. A library that lacks
  // one of them keeps those defaults.
  if (SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384") != 1) ERR_clear_error();
  // It trusts no authority, so no certificate can stand in for the key.
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_psk_client_callback(context, OfferKey);
  return tls;
}

Result<Tls::Session> Tls::Begin(int fd, const std::string* server) const {
  Session session(SSL_new(context_.get()), SSL_free);
  if (!session || SSL_set_fd(session.get(), fd) != 1) return Fail(Code::kInternal, TlsFailure());
  SSL* ssl = session.get();
  if (server == nullptr) {
    SSL_set_accept_state(ssl);
    return session;
  }
  SSL_set_connect_state(ssl);
  SSL_set_app_data(ssl, server);
  if (WantsPeer() || X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), server->c_str()) == 1) {
    return session;
  }
  if (SSL_set1_host(ssl, server->c_str()) != 1) return Fail(Code::kInternal, TlsFailure());
  SSL_set_tlsext_host_name(ssl, server->c_str());
  return session;
}

const Tls& Tls::Of(SSL* session) {
  return *static_cast<const Tls*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)));
}

unsigned Tls::KeyFor(const std::string& name, unsigned char* key, unsigned room) const {
  const std::string text = "dsec peer 1 " + name;
  unsigned size = 0;
  if (room < EVP_MAX_MD_SIZE) return 0;
  HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), key, &size);
  return size;
}

unsigned Tls::OfferKey(SSL* session, const char* /*hint*/, char* identity, unsigned room,
                       unsigned char* key, unsigned key_room) {
  const auto& name = *static_cast<const std::string*>(SSL_get_app_data(session));
  if (name.size() >= room) return 0;
  std::memcpy(identity, name.c_str(), name.size() + 1);
  return Of(session).KeyFor(name, key, key_room);
}

unsigned Tls::FindKey(SSL* session, const char* identity, unsigned char* key, unsigned room) {
  const Tls& tls = Of(session);
  return identity != nullptr && identity == tls.name_ ? tls.KeyFor(tls.name_, key, room) : 0;
}

}  // namespace dsec::http
