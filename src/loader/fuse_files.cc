#include "loader/fuse_files.h"

#define FUSE_USE_VERSION 34
#include <fmt/format.h>
#include <fuse_lowlevel.h>
#include <sched.h>
#include <sys/mount.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"

namespace dsec::loader {
namespace {

constexpr double kNeverStale = 1e9;

// Whether this thread has the descriptor of /dev/fuse.
thread_local bool may_reply = false;

void SendReply(fuse_req_t request, const std::vector<FuseFiles::Piece>& pieces) {
  if (pieces.empty()) {
    fuse_reply_err(request, EIO);
    return;
  }
  std::vector<iovec> parts;
  parts.reserve(pieces.size());
  for (const FuseFiles::Piece& piece : pieces) {
    parts.push_back({const_cast<char*>(piece.bytes.data()), piece.bytes.size()});
  }
  fuse_reply_iov(request, parts.data(), static_cast<int>(parts.size()));
}

// This process also uses its own files: it opens them, and holds the mounts on top. When it is
// killed, those wait for answers, and only the closing of /dev/fuse ends that wait. So the threads
// that serve it have descriptors and mounts of their own, and can always exit.
class Session : public FuseFiles {
 public:
  explicit Session(std::string folder) : folder_(std::move(folder)) {}

  Result<> Start(std::function<void()> on_start) {
    Result<Fd> device = OpenAt(AT_FDCWD, "/dev/fuse", O_RDWR);
    if (!device) {
      return Fail(Code::kHostUnsupported, device.error().message + "; try `modprobe fuse`");
    }
    // The kernel reads in the name of whichever process misses the page cache.
    const std::string options =
        fmt::format("fd={},rootmode=40000,user_id=0,group_id=0,allow_other", device->Get());
    DSEC_TRY(Sys(
        mount("dsec", folder_.c_str(), "fuse", MS_RDONLY | MS_NOSUID | MS_NODEV, options.c_str()),
        "mount FUSE at", folder_));
    const fuse_lowlevel_ops operations{
        .init = OnInit, .lookup = OnLookup, .getattr = OnStat, .open = OnOpen, .read = OnRead};
    std::array<char*, 1> words = {const_cast<char*>("dsec")};
    fuse_args arguments = FUSE_ARGS_INIT(1, words.data());
    session_ = fuse_session_new(&arguments, &operations, sizeof operations, this);
    if (session_ == nullptr ||
        fuse_session_mount(session_, fmt::format("/dev/fd/{}", device->Get()).c_str()) != 0) {
      return Fail(Code::kInternal, "libfuse did not start");
    }
    std::thread([this, on_start = std::move(on_start)] {
      const Result<> apart = Sys(unshare(CLONE_FILES | CLONE_NEWNS), "set FUSE's threads apart");
      if (apart) on_start();
      started_.set_value(apart);
      if (apart) Serve();
    }).detach();
    return started_.get_future().get();
  }

  std::string Add(int64_t id, std::shared_ptr<File> file) override {
    const std::scoped_lock lock(mutex_);
    files_[id] = std::move(file);
    return fmt::format("{}/{}", folder_, id);
  }

  void Remove(int64_t id) override {
    const std::scoped_lock lock(mutex_);
    files_.erase(id);
  }

 private:
  [[noreturn]] void Serve() {
    for (unsigned i = std::clamp(std::thread::hardware_concurrency(), 4U, 32U); i > 0; --i) {
      std::thread([this] { Receive(); }).detach();
    }
    while (true) {
      std::unique_lock lock(mutex_);
      replied_.wait(lock, [this] { return !replies_.empty(); });
      const auto replies = std::exchange(replies_, {});
      lock.unlock();
      for (const auto& [request, pieces] : replies) SendReply(request, pieces);
    }
  }

  void Receive() {
    may_reply = true;
    fuse_buf buffer{};
    for (int size = 0;
         (size = fuse_session_receive_buf(session_, &buffer)) > 0 || size == -EINTR;) {
      if (size > 0) fuse_session_process_buf(session_, &buffer);
    }
    log::Error("the FUSE connection has ended");
    std::_Exit(1);
  }

  void Answer(fuse_req_t request, std::vector<Piece> pieces) {
    if (may_reply) {
      SendReply(request, pieces);
      return;
    }
    const std::scoped_lock lock(mutex_);
    replies_.emplace_back(request, std::move(pieces));
    replied_.notify_one();
  }

  static Session& Of(fuse_req_t request) {
    return *static_cast<Session*>(fuse_req_userdata(request));
  }

  std::shared_ptr<File> Find(fuse_ino_t id) {
    const std::scoped_lock lock(mutex_);
    const auto found = files_.find(static_cast<int64_t>(id));
    return found == files_.end() ? nullptr : found->second;
  }

  // Its mode is 0 if there is no such file.
  struct stat StatusOf(fuse_ino_t id) {
    struct stat status{.st_ino = id};
    status.st_nlink = 1;
    if (id == FUSE_ROOT_ID) {
      status.st_mode = S_IFDIR | 0500;
    } else if (const std::shared_ptr<File> file = Find(id)) {
      status.st_mode = S_IFREG | 0400;
      status.st_size = file->Size();
    }
    return status;
  }

  static void OnInit(void* /*session*/, fuse_conn_info* connection) {
    // With direct I/O in the background, a reader waits only for its page, and can be killed.
    connection->want = connection->capable & (FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO);
    // Reads that wait for the store must not take the places of those that need not.
    connection->max_background = UINT16_MAX;
    connection->congestion_threshold = UINT16_MAX;
  }

  static void OnLookup(fuse_req_t request, fuse_ino_t /*parent*/, const char* name) {
    const auto id = static_cast<fuse_ino_t>(ParseInt(name).value_or(0));
    const fuse_entry_param entry{.ino = id,
                                 .attr = Of(request).StatusOf(id),
                                 .attr_timeout = kNeverStale,
                                 .entry_timeout = kNeverStale};
    S_ISREG(entry.attr.st_mode) ? fuse_reply_entry(request, &entry)
                                : fuse_reply_err(request, ENOENT);
  }

  static void OnStat(fuse_req_t request, fuse_ino_t id, fuse_file_info* /*file*/) {
    const struct stat status = Of(request).StatusOf(id);
    status.st_mode != 0 ? fuse_reply_attr(request, &status, kNeverStale)
                        : fuse_reply_err(request, ENOENT);
  }

  static void OnOpen(fuse_req_t request, fuse_ino_t id, fuse_file_info* file) {
    const std::shared_ptr<File> opened = Of(request).Find(id);
    file->keep_cache = opened && opened->Cached() ? 1 : 0;
    file->direct_io = file->keep_cache != 0 ? 0 : 1;
    file->noflush = 1;
    fuse_reply_open(request, file);
  }

  static void OnRead(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                     fuse_file_info* /*file*/) {
    Session& self = Of(request);
    const std::shared_ptr<File> file = self.Find(id);
    const int64_t within = file ? std::min(static_cast<int64_t>(size), file->Size() - offset) : 0;
    if (within <= 0) {
      file ? fuse_reply_buf(request, nullptr, 0) : fuse_reply_err(request, EIO);
      return;
    }
    file->Read(offset, within, [&self, request](std::vector<Piece> pieces) {
      self.Answer(request, std::move(pieces));
    });
  }

  const std::string folder_;
  fuse_session* session_ = nullptr;
  std::promise<Result<>> started_;
  std::mutex mutex_;
  std::condition_variable replied_;
  std::unordered_map<int64_t, std::shared_ptr<File>> files_;
  std::vector<std::pair<fuse_req_t, std::vector<Piece>>> replies_;
};

}  // namespace

Result<FuseFiles*> FuseFiles::Mount(const std::string& folder, std::function<void()> on_start) {
  auto session = std::make_unique<Session>(folder);
  DSEC_TRY(session->Start(std::move(on_start)));
  return session.release();
}

}  // namespace dsec::loader
