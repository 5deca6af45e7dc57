#include "cli/role.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/display/messages.h"
#include "cli/service_manager.h"

namespace dsec::cli {
namespace {

Result<> RaiseDescriptorLimit() {
  rlimit limit{};
  DSEC_TRY(Sys(getrlimit(RLIMIT_NOFILE, &limit), "read the descriptor limit"));
  limit.rlim_cur = limit.rlim_max;
  return Sys(setrlimit(RLIMIT_NOFILE, &limit), "raise the descriptor limit");
}

}  // namespace

Result<> PrepareToServe(const Settings& settings) {
  DSEC_TRY(log::SetLevel(settings.server.log_level));
  umask(022);
  // Else glibc learns to keep large results on its heap, which then never shrinks.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  // Each heap keeps that much, and glibc would make eight for each CPU.
  mallopt(M_ARENA_MAX, std::max(get_nprocs(), 4));
  std::signal(SIGPIPE, SIG_IGN);
  // A mistake there should show before anything has been set up.
  DSEC_TRY(ServerTls(settings.server));
  return RaiseDescriptorLimit();
}

Result<std::shared_ptr<const http::Tls>> ServerTls(const ServerSettings& settings,
                                                   const std::string& secret,
                                                   const std::string& name) {
  if (settings.tls_cert.empty() && settings.tls_key.empty() && secret.empty()) return nullptr;
  return http::Tls::ForServer({settings.tls_cert, settings.tls_key}, secret, name);
}

Result<std::string> ReadSecret(const ClusterSettings& settings) {
  constexpr size_t kShortest = 32;
  const std::string advice =
      "; make one with 'openssl rand -hex 32', and give every gateway and node the same";
  if (settings.secret_file.empty()) {
    return Fail(Code::kInvalidArgument, "a cluster needs --secret-file FILE" + advice);
  }
  const Result<std::string> text = ReadFile(AT_FDCWD, settings.secret_file, 64 << 10);
  if (!text) return Fail("cannot read the secret", text.error());
  if (Trim(*text).size() >= kShortest) return std::string(Trim(*text));
  return Fail(Code::kInvalidArgument,
              "the secret in " + settings.secret_file + " has fewer than 32 characters" + advice);
}

Result<> CheckEncrypted(const ServerSettings& settings, const http::Request& request) {
  if (settings.tls_cert.empty() || request.security != http::Security::kPlain) return {};
  return Fail(Code::kUnauthenticated, "this server takes keys only over TLS: use its https:// URL");
}

std::string AdminKeyFile(const Settings& settings) {
  const std::string& chosen = settings.cluster.admin_key_file;
  return chosen.empty() ? settings.server.data_dir + "/admin.key" : chosen;
}

Lifetime::Lifetime(Loop& loop) : loop_(loop) { DependOn("catch signals", WaitForTermination()); }

void Lifetime::DependOn(const char* name, Task<> task) {
  loop_.Start(name, EndAfter(std::move(task)));
}

Task<> Lifetime::EndAfter(Task<> task) {
  const Result<> outcome = co_await std::move(task);
  if (!outcome_) outcome_ = outcome;
  ended_.NotifyAll();
  co_return Ok();
}

Task<> Lifetime::Announce(const Settings& settings, const std::string& address) {
  co_await Sleep(0);  // The signals are caught before anybody learns that the server is up.
  if (!outcome_) {
    const std::string url = (settings.server.tls_cert.empty() ? "http://" : "https://") + address;
    DSEC_CO_TRY(ReplaceFile(AT_FDCWD, settings.server.data_dir + "/url", url + "\n", 0644));
    log::Info("serving", {{"url", url}, {"version", Version()}});
    log::IfFailed("tell systemd", NotifyReady());
    if (!outcome_) co_await ended_.Wait();
    // Root's clients send the admin key there, and anybody may take the port once it is free.
    log::IfFailed("remove the URL", RemoveTree(AT_FDCWD, settings.server.data_dir + "/url"));
  }
  co_return outcome_.value_or(Ok());
}

void Exit(const Result<>& outcome) {
  log::Info("exiting");
  if (!outcome) Tell(outcome.error().message);
  std::_Exit(outcome ? 0 : 1);
}

}  // namespace dsec::cli
