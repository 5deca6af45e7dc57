#include "guest/watch.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <map>
#include <set>

#include "base/draft.h"
#include "base/files.h"

namespace dsec::guest {
namespace {

using wire::Change;

constexpr uint32_t kWanted = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE |
                             IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK;

Change ChangeOf(uint32_t mask) {
  if ((mask & (IN_CREATE | IN_MOVED_TO)) != 0) return Change::kCreate;
  if ((mask & IN_MODIFY) != 0) return Change::kWrite;
  if ((mask & IN_DELETE) != 0) return Change::kRemove;
  return (mask & IN_MOVED_FROM) != 0 ? Change::kRename : Change::kChmod;
}

// It is no directory, is gone already, or is not this user's to see.
bool NothingToWatch(const Error& error) {
  const int number = error.system_error;
  return number == ENOTDIR || number == ENOENT || number == EACCES;
}

class Watcher {
 public:
  Watcher(Fd notices, std::string root, bool recursive, Connection& connection)
      : notices_(std::move(notices)),
        root_(std::move(root)),
        recursive_(recursive),
        connection_(connection) {}

  Result<> Run() {
    DSEC_TRY(AddTree(""));
    begun_ = true;
    connection_.Send(Message(Kind::kOk));
    // The node says nothing more, so only its hanging up makes the connection readable.
    std::array<pollfd, 2> fds = {{{.fd = notices_.Get(), .events = POLLIN},
                                  {.fd = connection_.Descriptor(), .events = POLLIN}}};
    while (connection_.Open() && fds[1].revents == 0) {
      if (poll(fds.data(), fds.size(), -1) < 0 && errno != EINTR)
        return SystemFailure("watch", root_);
      const Result<> taken = TakeNotices();
      Flush();
      if (!taken) return taken;
    }
    return {};
  }

 private:
  // A prefix is a folder's name and "/", and empty for the root.
  Result<std::vector<std::string>> AddFolder(const std::string& prefix) {
    const std::string path =
        prefix.empty() ? root_ : root_ + "/" + prefix.substr(0, prefix.size() - 1);
    const int id = inotify_add_watch(notices_.Get(), path.c_str(),
                                     prefix.empty() ? kWanted : kWanted | IN_DONT_FOLLOW);
    if (id < 0 && errno == ENOSPC) {
      return Fail(Code::kLimitExceeded,
                  root_ + " has more directories than fs.inotify.max_user_watches allows");
    }
    DSEC_TRY(Sys(id, "watch", path));
    prefixes_[id] = prefix;
    if (!recursive_) return {};
    return ListDir(AT_FDCWD, path);
  }

  // What a new folder holds before it is watched gets no notice, so it is reported here.
  Result<> AddTree(const std::string& top) {
    for (std::vector<std::string> left = {top}; !left.empty();) {
      const std::string prefix = std::move(left.back());
      left.pop_back();
      const auto names = AddFolder(prefix);
      if (!names && !prefix.empty() && NothingToWatch(names.error())) continue;
      if (!names) return Fail(names.error());
      for (const std::string& name : *names) {
        if (begun_ && !DraftNamed(name)) ReportFound(prefix + name);
        left.push_back(prefix + name + "/");
      }
    }
    return {};
  }

  void ReportFound(const std::string& name) {
    found_.insert(name);
    Report(Change::kCreate, name);
    struct stat status{};
    const bool examined = lstat((root_ + "/" + name).c_str(), &status) == 0;
    if (examined && S_ISREG(status.st_mode) && status.st_size > 0) Report(Change::kWrite, name);
  }

  void DropTree(const std::string& top) {
    std::erase_if(prefixes_, [&](const auto& watched) {
      if (!watched.second.starts_with(top)) return false;
      inotify_rm_watch(notices_.Get(), watched.first);
      return true;
    });
  }

  Result<> TakeNotices() {
    const std::span<char> buffer = Scratch();
    while (connection_.Open()) {
      const ssize_t size = read(notices_.Get(), buffer.data(), buffer.size());
      if (size < 0 && errno == EAGAIN) break;
      DSEC_TRY(Sys(size, "watch", root_));
      for (std::string_view rest(buffer.data(), size); !rest.empty();) {
        inotify_event notice{};
        std::memcpy(&notice, rest.data(), sizeof notice);
        const std::string_view padded = rest.substr(sizeof notice, notice.len);
        DSEC_TRY(Take(notice.wd, notice.mask, notice.cookie, padded.substr(0, padded.find('\0'))));
        rest.remove_prefix(sizeof notice + notice.len);
      }
      Flush();
    }
    found_.clear();
    return {};
  }

  Result<> Take(int id, uint32_t mask, uint32_t cookie, std::string_view entry) {
    if ((mask & IN_Q_OVERFLOW) != 0) {
      return Fail(Code::kLimitExceeded,
                  "changes in " + root_ + " came faster than they were taken, and some are lost");
    }
    const auto folder = prefixes_.find(id);
    if (folder == prefixes_.end()) return {};
    if (folder->second.empty() && (mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_IGNORED)) != 0) {
      return Fail(Code::kNotFound, "the watched directory " + root_ + " was removed or moved");
    }
    const std::string name = folder->second + std::string(entry);
    if ((mask & IN_IGNORED) != 0) prefixes_.erase(folder);
    if (entry.empty()) return {};  // Its parent has the same news.
    const std::optional<Draft> draft = DraftNamed(entry);
    if (!draft) return TakeChange(name, mask, cookie);
    if ((mask & IN_MOVED_FROM) != 0) drafts_[cookie] = *draft;
    return {};
  }

  Result<> TakeChange(const std::string& name, uint32_t mask, uint32_t cookie) {
    const Change change = ChangeOf(mask);
    const bool found = found_.erase(name) > 0;
    if (const auto draft = drafts_.extract(cookie)) {
      if (draft.mapped() == Draft::kOfNewFile && !found) Report(Change::kCreate, name);
      Report(Change::kWrite, name);
      return {};
    }
    if (found && (mask & IN_CREATE) != 0) return {};
    Report(change, name);
    if (!recursive_ || (mask & IN_ISDIR) == 0) return {};
    if (change == Change::kRename) DropTree(name + "/");
    return change == Change::kCreate ? AddTree(name + "/") : Ok();
  }

  void Report(Change change, const std::string& name) {
    batch_.AddInt(Tag::kChange, static_cast<int64_t>(change)).Add(Tag::kPath, name);
    unsent_ = true;
    if (batch_.Bytes().size() >= wire::kChunkSize) Flush();
  }

  void Flush() {
    if (std::exchange(unsent_, false)) connection_.Send(batch_);
    batch_ = Message(Kind::kChanges);
  }

  Fd notices_;
  std::string root_;
  bool recursive_;
  Connection& connection_;
  bool begun_ = false;
  std::map<int, std::string> prefixes_;  // By watch.
  std::set<std::string> found_;          // Reported as new, though a notice may yet say so too.
  std::map<uint32_t, Draft> drafts_;     // Between the two notices of their rename, by its cookie.
  Message batch_{Kind::kChanges};
  bool unsent_ = false;
};

}  // namespace

Result<> SendChanges(const std::string& directory, bool recursive, Connection& connection) {
  Fd notices(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!notices && errno == EMFILE) {
    return Fail(Code::kLimitExceeded,
                "the sandbox has as many watches as fs.inotify.max_user_instances allows");
  }
  if (!notices) return SystemFailure("watch", directory);
  return Watcher(std::move(notices), directory, recursive, connection).Run();
}

}  // namespace dsec::guest
