#include "cluster/membership.h"

#include <fmt/format.h>

#include "base/log.h"
#include "cluster/protocol.h"

namespace dsec::cluster {

Task<> Enrol(Directory& directory, std::string name, std::string address, bool pending,
             const JoinCheck& check) {
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    if (check) DSEC_TRY(check(view));
    const Member* known = view.FindMember(name);
    Member member = known != nullptr ? *known : Member{.name = name, .lost = true};
    if (!member.lost && member.address == address) return {};
    if (member.lost) {
      member = {.name = name,
                .since = view.revision + 1,
                .draining = member.draining && !member.hidden,
                .pending = pending};
    }
    member.address = address;
    return Directory::Edit{{Stored(member)}, {"node.join", kRootProject, name, "at " + address}};
  };
  const Caller platform = Platform();
  co_return co_await directory.Change(platform, editor);
}

// A copied data directory brings its name along.
Task<> Membership::CheckName(const Member& known) {
  const std::shared_ptr<Peer> namesake = parts_.fleet.Find(known.name);
  if (!namesake || known.address == parts_.address) co_return Ok();
  const Message question(Kind::kReport);
  const Result<Message> report = co_await namesake->Ask(kPromptPath, question);
  if (!report || report->View(Tag::kRun) == parts_.reporter.Run()) co_return Ok();
  co_return Fail(Code::kConflict,
                 fmt::format("the node at {} has this one's name, {}; give each node a data folder "
                             "that is not a copy of another's",
                             known.address, known.name));
}

Task<> Membership::Join() {
  Directory& directory = parts_.fleet.GetDirectory();
  LocalNode& node = parts_.reporter.Node();
  DSEC_CO_TRY(co_await directory.Refresh());
  const std::shared_ptr<const View> seen = directory.Current();
  const Member* known = seen->FindMember(node.Name());
  if (known != nullptr) DSEC_CO_TRY(co_await CheckName(*known));

  std::vector<std::string> names;
  for (const auto& [name, member] : seen->members) names.push_back(name);
  const auto check_store = [&] { return parts_.check_store(names); };
  const Result<> shared = co_await checker_.Run(check_store);
  // A member serves its sandboxes through an outage of the store.
  if (!shared && (known == nullptr || shared.error().code == Code::kInvalidArgument))
    co_return shared;

  const bool lost = known != nullptr && known->lost;
  if (lost) {
    log::Warning("node_was_lost", {{"node", node.Name()}, {"sandboxes", node.Load().sandboxes}});
    DSEC_CO_TRY(co_await node.Lose("", LossOf(node.Name())));
  }
  const JoinCheck unchanged = [&](const View& view) -> Result<> {
    const Member* now = view.FindMember(node.Name());
    const bool overtaken = seen->members.empty() && !view.members.empty() && now == nullptr;
    if (overtaken || (now != nullptr && now->lost && !lost)) return StaleView();
    return {};
  };
  DSEC_CO_TRY(co_await Enrol(directory, node.Name(), parts_.address, true, unchanged));
  checked_ = true;
  co_return Ok();
}

Task<> Membership::Renew() {
  const std::string& name = parts_.reporter.Node().Name();
  const Member* self = parts_.fleet.GetDirectory().Current()->FindMember(name);
  if (!checked_ || self == nullptr || self->lost || self->address != parts_.address) {
    Result<> joined = co_await Join();
    if (!joined && IsStaleView(joined.error())) joined = co_await Join();
    DSEC_CO_TRY(joined);
  }
  const StateStore::Key key{kRootProject, kReportKind, name};
  co_return co_await parts_.etcd.Put(key, parts_.reporter.Whole().Bytes(), parts_.lease_ttl);
}

Task<> Membership::Keep() {
  for (bool renewed = true;;) {
    co_await Sleep(std::min(parts_.lease_ttl / 4, 1.0));
    const Result<> result = co_await Renew();
    if (!result && IsMisconfiguration(result.error())) co_return result;
    if (renewed && !result) log::Warning("lease_not_renewed", {{"error", result.error().message}});
    renewed = result.has_value();
  }
}

Task<> Membership::KeepGathering() {
  while (true) {
    co_await Sleep(1);
    std::ignore = co_await parts_.claims.Gather();  // A create that needs it reports why not.
  }
}

}  // namespace dsec::cluster
