#include <fmt/core.h>

#include <array>

#include "api/e2b/templates/call.h"
#include "api/native/fields.h"
#include "base/log.h"
#include "base/text.h"

namespace dsec::e2b::templates {
namespace {

Json EncodeSnapshot(const Name& name) {
  const std::vector<std::string> names = {name.Spelled()};
  return JsonObject().Add("snapshotID", name.Spelled()).Add("names", names).Finish();
}

Task<Name> ReadName(Call& call) {
  DSEC_CO_LET(const auto body, co_await call.ReadBody());
  std::string text = "snapshot-" + RandomHex(10);
  bool memory = false;
  DSEC_CO_TRY(native::Fields(body).Optional("name", text).Optional("memory", memory).Finish());
  if (memory) {
    co_return Fail(Code::kUnsupported,
                   "a snapshot with memory is not supported: snapshots hold files only");
  }
  Name name = Name::Of(text);
  DSEC_CO_TRY(co_await call.workshop.catalog.CheckName(call.caller, name));
  co_return name;
}

// Packing would resume a paused one.
Result<> RequireRunning(const SandboxInfo& info) {
  if (info.state == SandboxState::kPaused) {
    return Fail(Code::kConflict, fmt::format("sandbox {} is paused; resume it first", info.id));
  }
  if (info.state != SandboxState::kStopped) return {};  // Packing reports a lost one as such.
  return Fail(Code::kNotFound, fmt::format("sandbox {} was not found: it has ended", info.id));
}

// It keeps the template's start and ready commands, since no process is in a snapshot.
Task<> Publish(Call& call, Name name, ImageInfo image, const SandboxInfo& info) {
  DSEC_CO_LET(Entry entry, EntryOf(std::move(image)));
  entry.record.build = NewBuildId();
  entry.record.sandbox = info.id;
  entry.record.cpus = info.limits.cpus;
  entry.record.memory_mb = info.limits.memory_mb;
  co_return co_await call.workshop.catalog.Publish(call.caller, name, entry.image, entry.record);
}

Task<> Create(Call& call) {
  const Templates::Parts& parts = call.workshop.parts;
  DSEC_CO_LET(const Name name, co_await ReadName(call));
  const SandboxRef box{call.caller, call.arguments[0]};
  DSEC_CO_LET(const SandboxInfo info, co_await parts.sandboxes.Get(box));
  DSEC_CO_TRY(RequireRunning(info));
  // The name moves once, when the image has its record.
  DSEC_CO_LET(const ImageHold hold, co_await parts.images.BeginBuild(call.caller));
  const std::string op_id = RandomHex(16);
  const std::string draft = DraftName("snapshot", op_id);
  DSEC_CO_LET(const ImageInfo image, co_await parts.sandboxes.PackDiff(box, op_id, draft));
  const Result<> published = co_await Publish(call, name, image, info);
  log::IfFailed("remove a snapshot's draft", co_await parts.images.Remove(call.caller, draft));
  DSEC_CO_TRY(published);
  co_return co_await call.Reply(201, EncodeSnapshot(name));
}

Task<> List(Call& call) {
  const Name name = Name::Of(call.Parameter("name"));
  const std::string sandbox = call.Parameter("sandboxID");
  DSEC_CO_LET(const auto entries, co_await call.workshop.catalog.List(call.caller, name.id));
  std::vector<Row> rows;
  for (const Entry& entry : entries) {
    const std::string& origin = entry.record.sandbox;
    if (origin.empty() || (!sandbox.empty() && origin != sandbox)) continue;
    if (name.has_tag && entry.name.tag != name.tag) continue;
    rows.push_back({entry.image.created_at, entry.image.name, EncodeSnapshot(entry.name)});
  }
  co_return co_await call.ReplyPage(std::move(rows));
}

constexpr auto kSnapshotRoutes = std::to_array<Route>({
    {"POST", "/sandboxes/{id}/snapshots", Create},
    {"GET", "/snapshots", List},
});

}  // namespace

std::span<const Route> SnapshotRoutes() { return kSnapshotRoutes; }

}  // namespace dsec::e2b::templates
