#include "node/worker_keys.h"

#include <fmt/format.h>

#include "base/sha256.h"
#include "model/egress.h"
#include "model/local_node.h"
#include "node/checks.h"

namespace dsec::node {

Result<std::string> EquipWorker(SandboxSpec& spec, std::string_view node) {
  constexpr const char* kUrl = "DSEC_URL";
  constexpr const char* kKey = "DSEC_API_KEY";
  if (spec.job.empty()) return Fail(Code::kInvalidArgument, "a worker needs a job");
  if (spec.secrets.contains(kKey) || spec.context.env.contains(kKey)) {
    return Fail(Code::kInvalidArgument, fmt::format("a worker's {} is the server's to set", kKey));
  }
  spec.context.env.try_emplace(kUrl, fmt::format("http://{}", kApiHost));
  return HashOfWorkerKey(spec.secrets[kKey] = NewWorkerKey(node));
}

// Without the prefix, of which E2B's clients need their own.
std::string HashOfWorkerKey(std::string_view key) {
  return Sha256Hex(key.substr(key.find('_') + 1));
}

std::vector<std::string> CallersRules(std::vector<std::string> rules, bool worker) {
  if (worker) std::erase(rules, kApiRule);
  return rules;
}

std::vector<std::string> WholeRules(std::vector<std::string> rules, bool worker) {
  rules = CallersRules(std::move(rules), worker);
  if (worker) rules.emplace_back(kApiRule);
  return rules;
}

Result<> ConfineToJob(SandboxSpec& spec, const Caller& caller) {
  if (caller.worker.empty()) return {};
  if (spec.worker) return Fail(Code::kPermissionDenied, "a worker's key cannot create a worker");
  if (spec.job.empty()) spec.job = caller.job;
  return CheckJob(spec.job, caller);
}

bool MaySee(const Caller& caller, const SandboxInfo& info) {
  return info.project == caller.project &&
         (caller.worker.empty() || (info.job == caller.job && !info.worker));
}

}  // namespace dsec::node
