#include "cluster/records.h"

#include <fmt/format.h>

#include "base/message.h"
#include "base/text.h"

namespace dsec::cluster {
namespace {

// Stored numbers. The kind is the format's version.
enum class RecordFormat : uint8_t { kFirst = 1 };
enum class RecordTag : uint8_t {
  kTime = 1,
  kRole = 2,
  kHash = 3,
  kIssue = 4,
  kExpiresAt = 5,
  kAddress = 6,
  kSince = 7,
  kDraining = 8,
  kLost = 9,
  kAction = 10,
  kProject = 11,
  kTarget = 12,
  kDetail = 13,
  kActorProject = 14,
  kActor = 15,
  kRequestId = 16,
  kPending = 17,
  kHidden = 18,
  kFirstQuota = 32,
};
using enum RecordTag;

RecordTag QuotaTag(size_t part) {
  return static_cast<RecordTag>(static_cast<size_t>(kFirstQuota) + part);
}

Result<Message> OpenRecord(const StateStore::Record& record) {
  Result<Message> message = Message::Parse(record.value);
  if (message && message->Is(RecordFormat::kFirst)) return message;
  return Fail(Code::kInternal,
              fmt::format("the {} \"{}\" is stored in a format this dsec does not know",
                          record.key.kind, record.key.name));
}

}  // namespace

std::string ParentProject(std::string_view name) {
  if (name == kRootProject) return "";
  return name.find('/') == std::string_view::npos ? kRootProject : ParentOf(name);
}

bool IsInProject(std::string_view name, std::string_view top) {
  return top == kRootProject || (!top.empty() && IsWithin(name, top));
}

StateStore::Change Stored(const Project& project) {
  Message message(RecordFormat::kFirst);
  message.AddSeconds(kTime, project.created_at).AddInt(kSince, project.since);
  for (size_t part = 0; part < kQuotaParts; ++part) {
    if (const auto& most = project.quota.at(part)) message.AddSeconds(QuotaTag(part), *most);
  }
  return {{project.name, kProjectKind, project.name}, message.Bytes()};
}

Result<Project> ReadProject(const StateStore::Record& record) {
  DSEC_LET(const Message message, OpenRecord(record));
  Project project{
      .name = record.key.name, .created_at = message.Seconds(kTime), .since = message.Int(kSince)};
  for (size_t part = 0; part < kQuotaParts; ++part) {
    if (message.Has(QuotaTag(part))) project.quota.at(part) = message.Seconds(QuotaTag(part));
  }
  return project;
}

StateStore::Change Stored(const ApiKey& key) {
  Message message(RecordFormat::kFirst);
  message.AddSeconds(kTime, key.created_at).Add(kRole, NameOf(key.role));
  message.Add(kHash, key.hash).Add(kIssue, key.issue);
  if (key.expires_at) message.AddSeconds(kExpiresAt, *key.expires_at);
  return {{key.project, kKeyKind, key.name}, message.Bytes()};
}

Result<ApiKey> ReadKey(const StateStore::Record& record) {
  ApiKey key{record.key.project, record.key.name, Role::kAdmin};
  if (constexpr std::string_view kBareHash = "1 sha256:"; record.value.starts_with(kBareHash)) {
    key.hash = record.value.substr(kBareHash.size());
    return key;
  }
  DSEC_LET(const Message message, OpenRecord(record));
  key.role = RoleNamed(message.View(kRole)).value_or(Role::kViewer);
  key.hash = message.Text(kHash);
  key.issue = message.Text(kIssue);
  key.created_at = message.Seconds(kTime);
  if (message.Has(kExpiresAt)) key.expires_at = message.Seconds(kExpiresAt);
  return key;
}

StateStore::Change Stored(const Member& member) {
  Message message(RecordFormat::kFirst);
  message.Add(kAddress, member.address).AddInt(kSince, member.since);
  message.AddFlag(kDraining, member.draining).AddFlag(kLost, member.lost);
  message.AddFlag(kPending, member.pending).AddFlag(kHidden, member.hidden);
  return {{kRootProject, kMemberKind, member.name}, message.Bytes()};
}

Result<Member> ReadMember(const StateStore::Record& record) {
  DSEC_LET(const Message message, OpenRecord(record));
  return Member{record.key.name,        message.Text(kAddress), message.Int(kSince),
                message.Has(kDraining), message.Has(kLost),     message.Has(kPending),
                message.Has(kHidden)};
}

StateStore::Change Stored(const AuditEntry& entry) {
  Message message(RecordFormat::kFirst);
  message.AddSeconds(kTime, entry.time).Add(kAction, entry.action).Add(kProject, entry.project);
  message.Add(kTarget, entry.target).Add(kDetail, entry.detail);
  message.Add(kActorProject, entry.actor.project).Add(kActor, entry.actor.key_name);
  message.Add(kRequestId, entry.actor.request_id);
  return {{kRootProject, kAuditKind, fmt::format("{:019}", entry.seq)}, message.Bytes()};
}

Result<AuditEntry> ReadAuditEntry(const StateStore::Record& record) {
  DSEC_LET(const Message message, OpenRecord(record));
  return AuditEntry{.action = message.Text(kAction),
                    .project = message.Text(kProject),
                    .target = message.Text(kTarget),
                    .detail = message.Text(kDetail),
                    .actor = {.project = message.Text(kActorProject),
                              .request_id = message.Text(kRequestId),
                              .key_name = message.Text(kActor)},
                    .seq = ParseInt(record.key.name).value_or(0),
                    .time = message.Seconds(kTime)};
}

}  // namespace dsec::cluster
