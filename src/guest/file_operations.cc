#include "guest/file_operations.h"

#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <utility>

#include "base/draft.h"
#include "base/files.h"
#include "base/text.h"
#include "guest/account.h"
#include "guest/archive.h"
#include "guest/launch.h"
#include "guest/move.h"
#include "guest/watch.h"

namespace dsec::guest {
namespace {

// Says whose doing an errno is. What is not listed stays the platform's.
Error Classify(Error error) {
  switch (error.system_error) {
    case ENOENT:
      error.code = Code::kNotFound;
      break;
    case EEXIST:
    case ENOTEMPTY:
      error.code = Code::kAlreadyExists;
      break;
    case EACCES:
    case EPERM:
    case EROFS:
    case EBUSY:
    case ETXTBSY:
      error.code = Code::kPermissionDenied;
      break;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENXIO:
    case EINVAL:
    case EXDEV:
    case EAGAIN:
      error.code = Code::kInvalidArgument;
      break;
    case EDQUOT:
    case ENOSPC:
    case EFBIG:
      error.code = Code::kDiskFull;
      break;
    case ENOMEM:
      error.code = Code::kSandboxBroken;
      break;
    default:
      break;
  }
  return error;
}

// A pipe or a device could block for ever, or never end.
Result<Fd> OpenRegular(const std::string& path, int flags) {
  DSEC_LET(Fd file, OpenAt(AT_FDCWD, path, flags | O_NONBLOCK | O_NOCTTY));
  struct stat status{};
  DSEC_TRY(Sys(fstat(file.Get(), &status), "examine", path));
  if (S_ISREG(status.st_mode)) return file;
  return Fail(Code::kInvalidArgument,
              path + (S_ISDIR(status.st_mode) ? " is a directory" : " is not a regular file"));
}

// Reads a file a piece at a time, and sends each. A large one passes through a pipe, which takes
// its pages without a copy and says how many bytes they hold. Some file systems cannot.
class Pieces {
 public:
  Pieces(Fd file, off_t size) : file_(std::move(file)) {
    if (std::cmp_greater(size, wire::kChunkSize)) pipe_ = MakePipe().value_or(Pipe());
    if (pipe_.writer) fcntl(pipe_.writer.Get(), F_SETPIPE_SZ, wire::kChunkSize);  // If it may.
  }

  // Returns the piece's size, which is 0 at the end.
  Result<size_t> Read() {
    if (pipe_.writer) {
      const ssize_t size = TEMP_FAILURE_RETRY(
          splice(file_.Get(), nullptr, pipe_.writer.Get(), nullptr, wire::kChunkSize, 0));
      if (size >= 0) return size;
      if (errno != EINVAL) return SystemFailure("read");
      pipe_ = Pipe();
    }
    DSEC_LET(bytes_, ReadUpTo(file_.Get(), wire::kChunkSize));
    return bytes_.size();
  }

  void Send(size_t size, Connection& connection) const {
    if (pipe_.writer) return connection.SendDataFrom(pipe_.reader, size);
    connection.SendData(bytes_);
  }

  // Until the node has read the pages they are still the file's, and a truncation can zero them.
  bool CutShort(size_t sent, const Connection& connection) const {
    if (!pipe_.writer) return false;
    connection.AwaitRead();
    struct stat status{};
    return fstat(file_.Get(), &status) == 0 && std::cmp_less(status.st_size, sent);
  }

 private:
  Fd file_;
  Pipe pipe_;
  std::string bytes_;
};

Result<> SendFile(const std::string& path, int64_t most_bytes, Connection& connection) {
  DSEC_LET(Fd file, OpenRegular(path, O_RDONLY));
  struct stat status{};
  DSEC_TRY(Sys(fstat(file.Get(), &status), "examine", path));
  if (status.st_size > most_bytes) return TooLarge(path, most_bytes);
  Pieces pieces(std::move(file), status.st_size);
  // The first read comes before the kOk, so that an unreadable file is an ordinary error.
  size_t sent = 0;
  while (connection.Open()) {
    const Result<size_t> size = pieces.Read();
    if (!size) return Fail(path, size.error());
    if (sent == 0) connection.Send(Message(Kind::kOk));
    if (*size == 0) break;
    // It may grow meanwhile, or be one in /proc that has no size.
    sent += *size;
    if (std::cmp_greater(sent, most_bytes)) return TooLarge(path, most_bytes);
    pieces.Send(*size, connection);
  }
  return pieces.CutShort(sent, connection) ? Shrank(path) : Ok();
}

Result<> Fill(const Fd& file, const std::string& path, Connection& connection) {
  while (true) {
    DSEC_LET(const Message message, connection.AwaitNext());
    if (!message.Is(Kind::kData)) return {};
    const auto written = WriteAll(file.Get(), message.View(Tag::kBytes));
    if (!written) return Fail(path, written.error());
  }
}

Result<> Overwrite(const std::string& path, const Message& request, Connection& connection) {
  DSEC_LET(const Fd file, OpenRegular(path, O_WRONLY | O_TRUNC));
  DSEC_TRY(Fill(file, path, connection));
  if (!request.Has(Tag::kMode)) return {};
  return Sys(fchmod(file.Get(), request.Int(Tag::kMode)), "set the mode of", path);
}

std::optional<std::string> LinkTarget(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return std::nullopt;
  return std::string(target.data(), size);
}

// Writes beside the file and renames, so that a transfer that fails leaves the old content.
Result<> ReceiveFile(std::string path, const Message& request, Connection& connection) {
  if (path.ends_with('/')) return Fail(Code::kInvalidArgument, path + " names a directory");
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return SystemFailure("write", path);
  if (!exists) DSEC_TRY(MakeDirs(AT_FDCWD, ParentOf(path), 0755));
  if (exists && (!S_ISREG(old.st_mode) || old.st_nlink > 1)) {
    return Overwrite(path, request, connection);
  }
  if (exists) DSEC_TRY(Sys(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS), "write", path));
  constexpr int kMaxLinks = 40;
  for (int depth = 0; depth < kMaxLinks; ++depth) {
    const auto target = LinkTarget(path);
    if (!target) break;
    path = target->starts_with('/') ? *target : ParentOf(path) + "/" + *target;
  }

  const std::string draft =
      ParentOf(path) + "/" + DraftName(exists ? Draft::kOfOldFile : Draft::kOfNewFile);
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file && (!exists || errno == EDQUOT)) return SystemFailure("write", path);
  if (!file || (exists && fchown(file.Get(), old.st_uid, old.st_gid) != 0)) {
    // The user may write the file, but not replace it.
    unlink(draft.c_str());
    return Overwrite(path, request, connection);
  }
  mode_t mode = exists ? old.st_mode & ALLPERMS : 0644;
  if (request.Has(Tag::kMode)) mode = request.Int(Tag::kMode);
  Result<> result = Fill(file, path, connection);
  if (result) result = Sys(fchmod(file.Get(), mode), "set the mode of", path);
  if (result) result = Sys(rename(draft.c_str(), path.c_str()), "write", path);
  if (!result) unlink(draft.c_str());
  return result;
}

Result<Message> Examine(const std::string& path, std::string_view name, const Names& names) {
  struct stat status{};
  DSEC_TRY(Sys(lstat(path.c_str(), &status), "examine", path));
  Message entry(Kind::kFile);
  if (struct stat target{}; S_ISLNK(status.st_mode) && stat(path.c_str(), &target) == 0) {
    entry.AddInt(Tag::kTargetMode, target.st_mode);
  }
  return entry.Add(Tag::kPath, name)
      .Add(Tag::kOwner, names.OfUser(status.st_uid))
      .Add(Tag::kGroup, names.OfGroup(status.st_gid))
      .AddInt(Tag::kMode, status.st_mode)
      .AddInt(Tag::kTotal, status.st_size)
      .AddInt(Tag::kUid, status.st_uid)
      .AddInt(Tag::kGid, status.st_gid)
      .AddSeconds(Tag::kModified, static_cast<double>(status.st_mtim.tv_sec) +
                                      (static_cast<double>(status.st_mtim.tv_nsec) / 1e9))
      .Add(Tag::kText, S_ISLNK(status.st_mode) ? LinkTarget(path).value_or("") : "");
}

Result<> SendListing(const std::string& path, Connection& connection) {
  DSEC_LET(const auto names, ListDir(AT_FDCWD, path));
  const std::string prefix = path + "/";
  const Names owners;
  for (const std::string& name : names) {
    const auto entry = Examine(prefix + name, name, owners);
    if (entry) connection.Send(*entry);
    if (!entry && entry.error().system_error != ENOENT) return Fail(entry.error());
  }
  return {};
}

std::string_view LastPart(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path == "/" ? path : Split(path, '/').back();
}

Result<> Remove(const std::string& path) {
  const std::string_view name = LastPart(path);
  if (name == "/" || name == "." || name == "..") {
    return Fail(Code::kInvalidArgument, "refusing to remove \"" + path + "\"");
  }
  return RemoveTree(AT_FDCWD, path);
}

Result<> SendUser(const Defaults& defaults, std::string_view user, Connection& connection) {
  const Result<Account> account = FindAccount(user.empty() ? defaults.user : user);
  if (!account) return user.empty() ? Broken(account.error()) : Fail(account.error());
  connection.Send(Message(Kind::kFile)
                      .Add(Tag::kOwner, Names().OfUser(account->uid))
                      .Add(Tag::kPath, account->home.substr(0, PATH_MAX)));
  return {};
}

Result<> TakeRights(const Defaults& defaults, const Message& request) {
  if (!request.View(Tag::kUser).empty()) {
    DSEC_LET(const Account account, FindAccount(request.View(Tag::kUser)));
    return Become(account);
  }
  if (!request.View(Tag::kOwner).empty()) {
    DSEC_LET(const Account account, FindAccount(request.View(Tag::kOwner)));
    return CreateFilesAs(account);
  }
  // Files can still be rescued and mended after the workload has deleted the user.
  return CreateFilesAs(FindAccount(defaults.user).value_or(Account()));
}

std::string Absolute(const Defaults& defaults, const std::string& path) {
  return path.starts_with('/') ? path : (defaults.cwd == "/" ? "" : defaults.cwd) + "/" + path;
}

Result<> Perform(const Defaults& defaults, const Message& request, Connection& connection) {
  if (request.Is(Kind::kFindUser)) {
    DSEC_TRY(Become(Account()));
    return SendUser(defaults, request.View(Tag::kUser), connection);
  }
  DSEC_TRY(TakeRights(defaults, request));
  const std::string path = Absolute(defaults, request.Text(Tag::kPath));
  switch (request.Kind<Kind>()) {
    case Kind::kReadFile:
      return SendFile(path, request.Int(Tag::kTotal), connection);
    case Kind::kWriteFile:
      return ReceiveFile(path, request, connection);
    case Kind::kReadArchive:
      return SendArchive(path, request.Int(Tag::kTotal), connection);
    case Kind::kWriteArchive:
      return ReceiveArchive(path, connection);
    case Kind::kListDirectory:
      return SendListing(path, connection);
    case Kind::kMakeDirectory:
      return MakeDirs(AT_FDCWD, path, 0755);
    case Kind::kRemove:
      return Remove(path);
    case Kind::kMove:
      return Move(path, Absolute(defaults, request.Text(Tag::kTarget)));
    case Kind::kWatch:
      return SendChanges(path, request.Has(Tag::kRecursive), connection);
    default:
      DSEC_LET(const Message entry, Examine(path, LastPart(path), Names()));
      connection.Send(entry);
      return {};
  }
}

}  // namespace

Result<pid_t> StartFileOperation(Sandbox& sandbox, const Message& request, Connection& connection) {
  DSEC_LET(const auto group, sandbox.groups.Take());
  DSEC_LET(const pid_t pid, group->Fork());
  if (pid != 0) return pid;
  LeaveGuest();
  const int null = sandbox.null.Get();
  if (!ArrangeDescriptors({null, null, null, connection.Descriptor()})) _exit(1);
  connection.Adopt(3);
  const Result<> result = Perform(sandbox.defaults, request, connection);
  connection.Send(result ? Message(Kind::kOk) : wire::Encode(Classify(result.error())));
  _exit(0);
}

}  // namespace dsec::guest
