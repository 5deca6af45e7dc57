#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/caller.h"
#include "model/sandbox.h"

// What makes a sandbox a worker, and what its key may do.
namespace dsec::node {

// Gives a worker's spec a new key and the API's address. Returns the key's hash.
Result<std::string> EquipWorker(SandboxSpec& spec, std::string_view node);
std::string HashOfWorkerKey(std::string_view key);

// A worker's rules always end in its way to the API, which is not the caller's to give or take.
std::vector<std::string> CallersRules(std::vector<std::string> rules, bool worker);
std::vector<std::string> WholeRules(std::vector<std::string> rules, bool worker);

// Puts a worker's creates in its job, and refuses those that would leave it.
Result<> ConfineToJob(SandboxSpec& spec, const Caller& caller);
bool MaySee(const Caller& caller, const SandboxInfo& info);

}  // namespace dsec::node
