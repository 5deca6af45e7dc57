#include "guest/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <memory>

#include "base/files.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

using Archive = std::unique_ptr<archive, int (*)(archive*)>;
using Entry = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

Failure Complaint(const Archive& handle, const std::string& about) {
  const char* text = archive_error_string(handle.get());
  const int number = archive_errno(handle.get());
  return Fail({Code::kInvalidArgument, about + ": " + (text != nullptr ? text : "failed"),
               std::max(number, 0)});
}

class Packer {
 public:
  Packer(Connection& connection, int64_t most_bytes)
      : connection_(connection), most_bytes_(most_bytes) {}

  Result<> Pack() {
    // GNU's format stores names as bytes, whatever their encoding.
    archive_write_set_format_gnutar(tar_.get());
    archive_write_set_bytes_per_block(tar_.get(), wire::kChunkSize);
    archive_write_set_bytes_in_last_block(tar_.get(), 1);
    if (archive_write_open(tar_.get(), &connection_, nullptr, Send, nullptr) != ARCHIVE_OK) {
      return Complaint(tar_, "start a tar");
    }
    struct stat root{};
    DSEC_TRY(Sys(stat(".", &root), "examine the directory"));
    DSEC_TRY(Queue(""));
    connection_.Send(Message(Kind::kOk));
    while (!pending_.empty()) {
      const std::string path = std::move(pending_.back());
      pending_.pop_back();
      // What the workload removes meanwhile is left out.
      if (auto added = Add(path, root.st_dev); !added && added.error().system_error != ENOENT) {
        return added;
      }
    }
    if (archive_write_close(tar_.get()) != ARCHIVE_OK) return Complaint(tar_, "end a tar");
    return {};
  }

 private:
  static la_ssize_t Send(archive* /*tar*/, void* context, const void* bytes, size_t size) {
    auto& connection = *static_cast<Connection*>(context);
    connection.SendData({static_cast<const char*>(bytes), size});
    return connection.Open() ? static_cast<la_ssize_t>(size) : -1;
  }

  Result<> Queue(const std::string& prefix) {
    DSEC_LET(const auto names, ListDir(AT_FDCWD, prefix.empty() ? "." : prefix));
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
      pending_.push_back(prefix + *name);
    }
    return {};
  }

  Result<> Add(const std::string& path, dev_t device) {
    struct stat status{};
    DSEC_TRY(Sys(lstat(path.c_str(), &status), "examine", path));
    const Entry entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_stat(entry.get(), &status);
    archive_entry_copy_pathname(entry.get(), path.c_str());
    Fd file;
    if (S_ISDIR(status.st_mode)) {
      // Not into /proc, /sys and /dev.
      if (status.st_dev == device) DSEC_TRY(Queue(path + "/"));
    } else if (S_ISLNK(status.st_mode)) {
      std::array<char, PATH_MAX + 1> target{};
      DSEC_TRY(Sys(readlink(path.c_str(), target.data(), PATH_MAX), "read the link", path));
      archive_entry_copy_symlink(entry.get(), target.data());
    } else if (!S_ISREG(status.st_mode)) {
      return {};
    } else if (const auto first = links_.find({status.st_dev, status.st_ino});
               first != links_.end()) {
      archive_entry_copy_hardlink(entry.get(), first->second.c_str());
    } else {
      DSEC_LET(file, OpenAt(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
      if (status.st_size > most_bytes_ - bytes_) return TooLarge(path, most_bytes_);
      bytes_ += status.st_size;
      if (status.st_nlink > 1) links_[{status.st_dev, status.st_ino}] = path;
    }
    if (archive_write_header(tar_.get(), entry.get()) < ARCHIVE_WARN) return Complaint(tar_, path);
    for (size_t left = file ? status.st_size : 0; left > 0;) {
      const auto bytes = ReadUpTo(file.Get(), std::min(left, wire::kChunkSize));
      if (!bytes) return Fail(path, bytes.error());
      if (bytes->empty()) return Shrank(path);
      if (archive_write_data(tar_.get(), bytes->data(), bytes->size()) < 0) {
        return Complaint(tar_, path);
      }
      left -= bytes->size();
    }
    return {};
  }

  Connection& connection_;
  int64_t most_bytes_;
  int64_t bytes_ = 0;
  Archive tar_{archive_write_new(), archive_write_free};
  std::vector<std::string> pending_;
  std::map<std::pair<dev_t, ino_t>, std::string> links_;
};

struct Incoming {
  Connection& connection;
  Message current{Kind::kData};
  std::optional<Error> broken;

  static la_ssize_t Read(archive* /*tar*/, void* context, const void** bytes) {
    auto& self = *static_cast<Incoming*>(context);
    if (!self.current.Is(Kind::kData)) return 0;
    auto next = self.connection.AwaitNext();
    if (!next) {
      self.broken = next.error();
      return -1;
    }
    self.current = std::move(*next);
    *bytes = self.current.View(Tag::kBytes).data();
    return std::ssize(self.current.View(Tag::kBytes));
  }
};

bool LeavesDirectory(std::string_view path) {
  return path.starts_with('/') || std::ranges::count(Split(path, '/'), "..") != 0;
}

Result<> WriteContent(const Archive& tar, archive_entry* entry, const std::string& path) {
  DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  const void* bytes = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  int status = ARCHIVE_OK;
  while ((status = archive_read_data_block(tar.get(), &bytes, &size, &offset)) == ARCHIVE_OK) {
    DSEC_TRY(Sys(lseek(file.Get(), offset, SEEK_SET), "seek in", path));
    const auto written = WriteAll(file.Get(), {static_cast<const char*>(bytes), size});
    if (!written) return Fail(path, written.error());
  }
  if (status != ARCHIVE_EOF) return Complaint(tar, path);
  DSEC_TRY(Sys(ftruncate(file.Get(), archive_entry_size(entry)), "set the size of", path));
  return Sys(fchmod(file.Get(), archive_entry_perm(entry)), "set the mode of", path);
}

// `new_directories` get their modes at the end, since a read-only one could not be filled.
Result<> Unpack(const Archive& tar, archive_entry* entry,
                std::vector<std::pair<std::string, mode_t>>& new_directories) {
  const char* name = archive_entry_pathname(entry);
  const char* twin = archive_entry_hardlink(entry);
  if (name == nullptr) return Fail(Code::kInvalidArgument, "the tar has an entry with no name");
  const std::string path = name;
  if (LeavesDirectory(path) || (twin != nullptr && LeavesDirectory(twin))) {
    return Fail(Code::kInvalidArgument, "the tar's entry \"" + path + "\" leaves the directory");
  }
  const mode_t type = archive_entry_filetype(entry);
  if (type == AE_IFDIR) {
    if (faccessat(AT_FDCWD, name, F_OK, AT_EACCESS) != 0) {
      new_directories.emplace_back(path, archive_entry_perm(entry));
    }
    return MakeDirs(AT_FDCWD, path, 0755);
  }
  DSEC_TRY(MakeDirs(AT_FDCWD, ParentOf(path), 0755));
  if (unlink(name) != 0 && errno != ENOENT) return SystemFailure("replace", path);
  if (twin != nullptr) return Sys(link(twin, name), "link", path);
  if (type == AE_IFREG) {
    DSEC_TRY(WriteContent(tar, entry, path));
  } else if (type == AE_IFLNK && archive_entry_symlink(entry) != nullptr) {
    DSEC_TRY(Sys(symlink(archive_entry_symlink(entry), name), "link", path));
  } else if (type == AE_IFIFO) {
    DSEC_TRY(Sys(mkfifo(name, archive_entry_perm(entry)), "make the pipe", path));
  } else {
    return Fail(Code::kInvalidArgument, "the tar's entry \"" + path + "\" is a device or socket");
  }
  const timespec time{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
  const std::array times = {time, time};
  return Sys(utimensat(AT_FDCWD, name, times.data(), AT_SYMLINK_NOFOLLOW), "set the time of", path);
}

Result<> UnpackAll(Incoming& incoming) {
  const Archive tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  if (archive_read_open(tar.get(), &incoming, nullptr, Incoming::Read, nullptr) != ARCHIVE_OK) {
    return Complaint(tar, "the body is not a plain tar");
  }
  std::vector<std::pair<std::string, mode_t>> new_directories;
  archive_entry* entry = nullptr;
  // A name that is not ASCII draws a warning, and is kept as it is.
  for (int status = 0; (status = archive_read_next_header(tar.get(), &entry)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return Complaint(tar, "read the tar");
    DSEC_TRY(Unpack(tar, entry, new_directories));
  }
  for (auto made = new_directories.rbegin(); made != new_directories.rend(); ++made) {
    DSEC_TRY(Sys(chmod(made->first.c_str(), made->second), "set the mode of", made->first));
  }
  const void* padding = nullptr;
  while (Incoming::Read(nullptr, &incoming, &padding) > 0) {
  }
  return {};
}

}  // namespace

Failure TooLarge(const std::string& path, int64_t most_bytes) {
  return Fail(Code::kLimitExceeded,
              path + " takes the download past " + std::to_string(most_bytes >> 20) +
                  " MiB, which is all that the sandbox's image, disk and memory can hold");
}

Failure Shrank(const std::string& path) {
  return Fail(Code::kConflict, path + " shrank while it was being read");
}

Result<> SendArchive(const std::string& directory, int64_t most_bytes, Connection& connection) {
  DSEC_TRY(Sys(chdir(directory.c_str()), "enter", directory));
  // Never destroyed: after a failure libarchive would send an ending that makes the tar look whole.
  auto* packer = new Packer(connection, most_bytes);
  return packer->Pack();  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
}

Result<> ReceiveArchive(const std::string& directory, Connection& connection) {
  DSEC_TRY(MakeDirs(AT_FDCWD, directory, 0755));
  DSEC_TRY(Sys(chdir(directory.c_str()), "enter", directory));
  Incoming incoming{connection};
  Result<> result = UnpackAll(incoming);
  if (incoming.broken) return Fail(*incoming.broken);
  return result;
}

}  // namespace dsec::guest
