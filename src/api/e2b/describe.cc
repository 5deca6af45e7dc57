#include "api/e2b/describe.h"

#include <cmath>

#include "api/e2b/templates/times.h"
#include "base/clock.h"

namespace dsec::e2b {
namespace {

JsonObject NamingFields(const SandboxInfo& info) {
  JsonObject fields;
  fields.Add("sandboxID", info.id)
      .Add("templateID", TemplateOf(info))
      .Add("alias", TemplateOf(info));
  fields.Add("clientID", info.node).Add("envdVersion", kEnvdVersion);
  fields.Add("cpuCount", std::llround(std::ceil(info.limits.cpus)))
      .Add("memoryMB", info.limits.memory_mb);
  return fields;
}

// Browsers and curl take every name beneath localhost for loopback.
std::string DomainFor(const Call& call) {
  const std::string& chosen = call.GetSettings().e2b.domain;
  if (!chosen.empty()) return chosen;
  const std::string_view host = call.Head().Header("Host");
  const size_t colon = host.rfind(':');
  return "localhost" + std::string(colon == std::string_view::npos || host.ends_with(']')
                                       ? ""
                                       : host.substr(colon));
}

}  // namespace

std::string TemplateOf(const SandboxInfo& info) {
  const std::string named = LabelOf(info, label::kTemplate);
  return named.empty() ? info.image : named;
}

Json DescribeSession(const Call& call, const Tokens& tokens, const SandboxInfo& info) {
  JsonObject fields = NamingFields(info);
  fields.Add("domain", DomainFor(call))
      .Add("envdAccessToken", tokens.Access(info.id, info.project));
  fields.Add("trafficAccessToken", tokens.Traffic(info.id));
  return fields.Finish();
}

JsonObject ListedFields(const SandboxInfo& info, const Settings& settings) {
  StringMap metadata = info.labels;
  std::erase_if(metadata,
                [](const auto& named) { return named.first.starts_with(label::kPrefix); });
  std::optional<int64_t> retention;
  std::optional<std::string> expires_at;
  if (const double kept = settings.sandbox.keep_paused; kept > 0) {
    retention = std::llround(kept);
    if (info.paused_at) expires_at = FormatTime(*info.paused_at + kept);
  }
  JsonObject fields = NamingFields(info);
  fields.Add("startedAt", FormatTime(info.created_at))
      .Add("endAt", FormatTime(info.deadline_at.value_or(kForever)));
  fields.Add("diskSizeMB", info.limits.disk_mb)
      .Add("state", NameOf(info.state))
      .Add("metadata", metadata);
  fields.Add("pausedRetentionSeconds", retention).Add("expiresAt", expires_at);
  return fields;
}

Json DescribeDetail(const Call& call, const Tokens& tokens, const SandboxInfo& info) {
  const bool internet = !info.network.empty() && info.network == call.GetSettings().e2b.network;
  JsonObject network;
  network.Add("allowPublicTraffic", info.labels.contains(label::kPublic));
  if (!internet)
    network.Add("allowOut", info.network).Add("denyOut", std::vector<std::string>{"0.0.0.0/0"});
  if (info.labels.contains(label::kMaskHost))
    network.Add("maskRequestHost", LabelOf(info, label::kMaskHost));
  JsonObject lifecycle;
  lifecycle.Add("onTimeout", info.pause_at_deadline ? "pause" : "kill");
  lifecycle.Add("autoResume", info.labels.contains(label::kAutoResume));
  JsonObject fields = ListedFields(info, call.GetSettings());
  fields.Add("domain", DomainFor(call)).Add("allowInternetAccess", internet);
  if (call.Who().role >= Role::kUser)
    fields.Add("envdAccessToken", tokens.Access(info.id, info.project));
  return fields.Add("network", network.Finish()).Add("lifecycle", lifecycle.Finish()).Finish();
}

Json DescribeMetrics(const SandboxInfo& info, const Stats& stats) {
  const double now = WallTime();
  return JsonObject()
      .Add("timestamp", FormatTime(now))
      .Add("timestampUnix", static_cast<int64_t>(now))
      .Add("cpuCount", std::llround(std::ceil(info.limits.cpus)))
      .Add("cpuUsedPct", 100 * stats.cpu_use / info.limits.cpus)
      .Add("memUsed", stats.usage.memory.resident)
      .Add("memTotal", stats.memory_limit)
      .Add("memCache", stats.usage.memory.cache)
      .Add("diskUsed", stats.usage.disk)
      .Add("diskTotal", stats.disk_limit)
      .Finish();
}

}  // namespace dsec::e2b
