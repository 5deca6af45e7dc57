#include "node/files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/append.h"
#include "base/text.h"
#include "node/checks.h"
#include "node/file_events.h"
#include "node/operations.h"
#include "node/recording.h"

namespace dsec::node {
namespace {

// Removing a large tree under a small CPU limit is slow and silent.
constexpr double kFilePatience = 1800;

// /dev/shm is in memory.
int64_t MostStored(const Record& record) {
  int64_t bytes = (record.info.limits.disk_mb + record.info.limits.memory_mb) << 20;
  for (const LayerInfo& layer : record.image.layers) bytes += layer.size;
  return bytes;
}

// `request` has only what is particular to its kind.
Task<std::unique_ptr<Link>> Open(Sandbox& box, Message request, const FileRef& file) {
  DSEC_CO_TRY(CheckFile(file));
  request.Add(Tag::kPath, file.path).Add(Tag::kUser, file.user).Add(Tag::kOwner, file.owner);
  request.AddInt(Tag::kTotal, MostStored(box.record));
  co_return co_await Link::Open(box, request);
}

Task<std::unique_ptr<Link>> Open(Sandbox& box, Kind kind, const FileRef& file) {
  return Open(box, Message(kind), file);
}

FileType TypeOf(int64_t mode) {
  if (S_ISREG(mode)) return FileType::kFile;
  if (S_ISDIR(mode)) return FileType::kDirectory;
  return S_ISLNK(mode) ? FileType::kSymlink : FileType::kOther;
}

// An older guest gives no names.
std::string NameOrId(const Message& message, Tag name, Tag id) {
  return message.Has(name) ? message.Text(name) : std::to_string(message.Int(id));
}

FileInfo ToFileInfo(const Message& message) {
  const int64_t mode = message.Int(Tag::kMode);
  std::optional<FileType> target_type;
  if (message.Has(Tag::kTargetMode)) target_type = TypeOf(message.Int(Tag::kTargetMode));
  return {.name = message.Text(Tag::kPath),
          .type = TypeOf(mode),
          .size = message.Int(Tag::kTotal),
          .mode = static_cast<int>(mode & ALLPERMS),
          .uid = message.Int(Tag::kUid),
          .gid = message.Int(Tag::kGid),
          .modified_at = message.Seconds(Tag::kModified),
          .target = message.Text(Tag::kText),
          .target_type = target_type,
          .owner = NameOrId(message, Tag::kOwner, Tag::kUid),
          .group = NameOrId(message, Tag::kGroup, Tag::kGid)};
}

const char* OpOf(Kind kind) {
  switch (kind) {
    case Kind::kReadFile:
      return "read";
    case Kind::kWriteFile:
      return "write";
    case Kind::kReadArchive:
      return "download";
    case Kind::kWriteArchive:
      return "upload";
    case Kind::kMakeDirectory:
      return "mkdir";
    case Kind::kMove:
      return "move";
    default:
      return "remove";
  }
}

// Its entry in the journal ends with the stream. One that nobody reads to its end has no result.
class Downloaded : public ByteSource {
 public:
  Downloaded(const Use& box, std::unique_ptr<Link> link, Recording recording)
      : box_(box), link_(std::move(link)), recording_(std::move(recording)) {}

  Task<std::string> Read() override {
    if (!link_) co_return std::string();
    Result<Message> message = co_await link_->Receive(kFilePatience);
    if (message && !message->Is(Kind::kOk) && message->View(Tag::kBytes).empty()) {
      message = Unexpected();
    }
    if (!message || message->Is(Kind::kOk)) {
      link_.reset();
      const Json result = Summary();
      co_await recording_.End(message, Done(result));
    }
    if (!message) co_return Fail(message.error());
    size_ += std::ssize(message->View(Tag::kBytes));
    if (link_ && Hashing()) hash_.Update(message->View(Tag::kBytes));
    std::string piece;
    AppendInSteps(piece, message->View(Tag::kBytes));
    co_return piece;
  }

 private:
  bool Hashing() const { return size_ <= box_->host.settings.node.journal_file_mb << 20; }

  Json Summary() {
    std::optional<std::string> digest;
    if (Hashing()) digest = Hex(hash_.Finish());
    return JsonObject().Add("size", size_).Add("sha256", digest).Finish();
  }

  Use box_;
  std::unique_ptr<Link> link_;
  Recording recording_;
  Sha256 hash_;
  int64_t size_ = 0;
};

// Journals store it, so what was added later counts only if it is set.
std::string DigestOf(Kind kind, const FileRef& file, const FileDetails& details) {
  std::string text = fmt::format("{} {} {}{}{}", OpOf(kind), details.mode.value_or(-1), file.path,
                                 '\0', file.user);
  if (!file.owner.empty() || !details.target.empty()) {
    text += fmt::format("{0}{1}{0}{2}", '\0', file.owner, details.target);
  }
  return Sha256Hex(text);
}

// `content` is null for a change that has none.
Task<> Apply(Sandbox& box, Kind kind, const FileRef& file, const FileDetails& details,
             ByteSource* content) {
  Message request(kind);
  if (details.mode) request.AddInt(Tag::kMode, *details.mode);
  if (!details.target.empty()) request.Add(Tag::kTarget, details.target);
  DSEC_CO_LET(const auto link, co_await Open(box, request, file));
  if (content != nullptr) co_return co_await link->Upload(*content, kFilePatience);
  DSEC_CO_TRY(co_await link->Receive(kFilePatience));
  co_return Ok();
}

// The guest remembers no file operation, so one with an op_id is begun only if the journal has
// never heard of it.
Task<> ApplyOnce(Sandbox& box, Kind kind, const FileRef& file, const FileDetails& details,
                 ByteSource* content) {
  DSEC_CO_TRY(CheckFile(file));
  DSEC_CO_TRY(co_await box.journal.Load());
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(box));
  const std::string request = DigestOf(kind, file, details);
  TextSource nothing("");
  HashedSource hashed(content != nullptr ? *content : nothing);
  const bool keyed = !file.op_id.empty();
  Turns::Turn turn;
  if (keyed) turn = co_await box.host.turns.Take(box.record.handle + file.op_id);
  const Journal::Claim claim{file.op_id, request};
  std::string whole;
  if (box.journal.Has(file.op_id)) {
    DSEC_CO_LET(whole, co_await hashed.DigestWith(request));
  }
  DSEC_CO_LET(const bool done, co_await WasDone(box, claim, whole));
  if (done) co_return Ok();
  if (!Alive(box)) co_return Ended(box.record.info);

  const Operation operation = DescribeFile(OpOf(kind), file, details, *secrets);
  DSEC_CO_LET(Recording recording, co_await Recording::Begin(box, operation, true, claim));
  RecordedContent recorded(box, recording.Seq(), *secrets,
                           keyed || content == nullptr ? hashed : *content);
  const Result<> applied =
      co_await Apply(box, kind, file, details, content != nullptr ? &recorded : nullptr);
  if (applied && keyed) {
    DSEC_CO_LET(std::string digest, co_await hashed.DigestWith(request));
    recording.SetClaim({file.op_id, std::move(digest)});
  }
  co_await recording.End(applied);
  co_return applied;
}

}  // namespace

Task<std::unique_ptr<ByteSource>> Download(Use box, Kind kind, FileRef file) {
  DSEC_CO_LET(auto link, co_await Open(*box, kind, file));
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  const Operation operation = DescribeFile(OpOf(kind), file, {}, *secrets);
  const Journal::Claim none;
  DSEC_CO_LET(Recording recording, co_await Recording::Begin(*box, operation, false, none));
  const Result<Message> opened = co_await link->Receive(kFilePatience);
  if (opened) co_return std::make_unique<Downloaded>(box, std::move(link), std::move(recording));
  co_await recording.End(opened, Done());
  co_return Fail(opened.error());
}

Task<> Upload(Use box, Kind kind, FileRef file, std::optional<int> mode, ByteSource& content) {
  if ((mode.value_or(0) & ~ALLPERMS) != 0) {
    co_return Fail(Code::kInvalidArgument, "mode must be from 0 to 7777 in octal");
  }
  const FileDetails details{.mode = mode};
  co_return co_await ApplyOnce(*box, kind, file, details, &content);
}

Task<> Change(Use box, Kind kind, FileRef file) {
  const FileDetails none;
  co_return co_await ApplyOnce(*box, kind, file, none, nullptr);
}

Task<> Move(Use box, FileRef file, std::string target) {
  DSEC_CO_TRY(CheckPath("target", target));
  const FileDetails details{.target = std::move(target)};
  co_return co_await ApplyOnce(*box, Kind::kMove, file, details, nullptr);
}

Task<FileInfo> Stat(Use box, FileRef file) {
  DSEC_CO_LET(const auto link, co_await Open(*box, Kind::kStat, file));
  DSEC_CO_LET(const Message message, co_await link->Receive(kFilePatience));
  co_return ToFileInfo(message);
}

Task<std::vector<FileInfo>> ListDirectory(Use box, FileRef directory) {
  constexpr size_t kMaxListing = 64 << 20;
  DSEC_CO_LET(const auto link, co_await Open(*box, Kind::kListDirectory, directory));
  std::vector<FileInfo> entries;
  for (size_t size = 0; size < kMaxListing;) {
    DSEC_CO_LET(const Message message, co_await link->Receive(kFilePatience));
    if (!message.Is(Kind::kFile)) co_return entries;
    size += message.Bytes().size();
    entries.push_back(ToFileInfo(message));
  }
  co_return Fail(Code::kLimitExceeded, "the directory's listing is larger than 64 MiB");
}

Task<std::unique_ptr<FileEventSource>> Watch(Use box, FileRef directory, bool recursive) {
  Message request(Kind::kWatch);
  request.AddFlag(Tag::kRecursive, recursive);
  DSEC_CO_LET(auto link, co_await Open(*box, request, directory));
  DSEC_CO_TRY(co_await link->Receive(kFilePatience));
  co_return FileEventsFrom(box.Shared(), std::move(link));
}

Task<UserInfo> FindUser(Use box, std::string user) {
  const ProcessContext context{.user = user};
  DSEC_CO_TRY(CheckContext(context));
  Message request(Kind::kFindUser);
  request.Add(Tag::kUser, user);
  DSEC_CO_LET(const Message answer, co_await Link::Ask(*box, request, kFilePatience));
  co_return UserInfo{.name = answer.Text(Tag::kOwner), .home = answer.Text(Tag::kPath)};
}

}  // namespace dsec::node
