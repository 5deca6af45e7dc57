#include <algorithm>

#include "base/clock.h"
#include "base/json_text.h"
#include "base/log.h"
#include "node/network.h"
#include "node/sandboxes.h"
#include "node/worker_keys.h"

// The part of Sandboxes that keeps their network rules and their security events.
namespace dsec::node {

Task<SandboxInfo> Sandboxes::SetNetwork(SandboxRef ref, std::vector<std::string> rules) {
  DSEC_CO_LET(const Use box, co_await Enter(ref));
  const bool worker = box->record.info.worker;
  DSEC_CO_TRY(host_.egress.Check(CallersRules(rules, worker)));
  const Operation operation{"set_network", "", JsonObject().Add("network", rules).Finish()};
  DSEC_CO_TRY(co_await ApplyNetwork(*box, WholeRules(std::move(rules), worker)));
  co_await box->journal.Note(operation);
  if (!Alive(*box)) co_return Ended(box->record.info);
  WatchRelayFor(*box);
  DSEC_CO_TRY(co_await Remember(*box));
  co_return box->record.info;
}

// The settings may have changed, and a change of rules may have been cut short.
Task<> Sandboxes::RecoverNetworks() {
  std::vector<std::shared_ptr<Sandbox>> relayed;
  std::set<std::string> handles;
  for (const auto& [id, sandbox] : live_) {
    if (!sandbox->record.relayed || !Alive(*sandbox)) continue;
    relayed.push_back(sandbox);
    handles.insert(sandbox->record.handle);
  }
  DSEC_CO_TRY(host_.egress.KeepOnly(handles));
  for (const auto& sandbox : relayed) {
    const Result<> applied = co_await ApplyNetwork(*sandbox, sandbox->record.info.network);
    log::IfFailed("restore a sandbox's network", applied);
    WatchRelayFor(*sandbox);
  }
  co_return Ok();
}

void Sandboxes::WatchRelayFor(const Sandbox& sandbox) {
  if (sandbox.record.relayed && !std::exchange(watching_relay_, true)) {
    host_.loop.Start("watch the relay", WatchRelay());
  }
}

// For background processes. A command mends its own sandbox's network first.
Task<> Sandboxes::WatchRelay() {
  constexpr double kPause = 1;
  for (double handled = 0; !live_.empty();) {
    co_await Sleep(kPause);
    const double lost_at = host_.egress.LostAt();
    if (lost_at <= handled) continue;
    std::vector<std::shared_ptr<Sandbox>> broken;
    for (const auto& [id, sandbox] : live_) {
      if (Alive(*sandbox) && NetworkIsBroken(*sandbox)) broken.push_back(sandbox);
    }
    if (broken.empty()) handled = lost_at;
    for (const auto& sandbox : broken) {
      const Result<> mended = co_await MendNetwork(*sandbox);
      log::IfFailed("restore a sandbox's network", mended);
    }
  }
  watching_relay_ = false;
  co_return Ok();
}

Task<bool> Sandboxes::GatherEvents(Sandbox& sandbox, bool last) {
  const std::string handle = sandbox.record.handle;
  bool changed = false;
  for (const SecurityEvent& total : host_.backend.Denials(handle)) {
    changed |= UpdateEvent(sandbox.record.events, total);
  }
  if (!sandbox.record.relayed) co_return changed;
  // After any change of rules that is under way, which would give the namespace a way out again.
  DSEC_CO_LET(const Gate::Pass turn, co_await sandbox.network_turn.Enter(kForever));
  const auto ask = [&] { return host_.egress.Events(handle, last); };
  DSEC_CO_LET(const SecurityEvents refused, co_await host_.relay_callers.Run(ask));
  for (const SecurityEvent& event : refused) AddEvent(sandbox.record.events, event);
  co_return changed || !refused.empty();
}

Task<SecurityEvents> Sandboxes::Events(SandboxRef ref) {
  if (const auto sandbox = Live(ref); sandbox && Alive(*sandbox)) {
    DSEC_CO_LET(bool changed, co_await GatherEvents(*sandbox, false));
    const std::string handle = sandbox->record.handle;
    const auto probe = [&] { return Result<bool>(host_.backend.DiskIsFull(handle)); };
    DSEC_CO_LET(const bool full, co_await host_.workers.Run(probe));
    if (full) {
      changed |= UpdateEvent(sandbox->record.events, {"limit_hit", "disk_mb", "the disk was full"});
    }
    if (changed && Alive(*sandbox)) DSEC_CO_TRY(co_await Remember(*sandbox));
  }
  DSEC_CO_LET(std::optional<Record> record, co_await Find(ref));
  if (!record) co_return NoSuchSandbox(ref.id);
  std::ranges::stable_sort(record->events, {}, &SecurityEvent::first_at);
  co_return std::move(record->events);
}

Task<> Sandboxes::NoteVerdict(Sandbox& sandbox, const Verdict& verdict) {
  if (!Alive(sandbox)) co_return Ok();
  sandbox.record.info.verdict = {verdict.status, verdict.reward, Tidy(WallTime())};
  for (const Finding& finding : verdict.findings) {
    AddEvent(sandbox.record.events, {finding.kind, finding.path, finding.detail});
  }
  const Result<> stored = co_await Remember(sandbox);
  if (!stored) SettleSoon(sandbox);
  co_return verdict.findings.empty() ? Ok() : stored;  // Its caller can do without the record.
}

}  // namespace dsec::node
