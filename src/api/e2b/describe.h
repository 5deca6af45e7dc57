#pragma once

#include "api/e2b/call.h"
#include "api/e2b/parts.h"

// Sandboxes as E2B's clients see them.
namespace dsec::e2b {

// With its tokens, for one who may use it.
Json DescribeSession(const Call& call, const Tokens& tokens, const SandboxInfo& info);
// As in a listing, and open for more members.
JsonObject ListedFields(const SandboxInfo& info, const Settings& settings);
Json DescribeDetail(const Call& call, const Tokens& tokens, const SandboxInfo& info);
Json DescribeMetrics(const SandboxInfo& info, const Stats& stats);

std::string TemplateOf(const SandboxInfo& info);

}  // namespace dsec::e2b
