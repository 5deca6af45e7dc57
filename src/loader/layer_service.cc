#include "loader/layer_service.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/loop_device.h"
#include "base/subprocess.h"
#include "jail/plan.h"
#include "loader/flat_layer.h"
#include "loader/layer_device.h"
#include "loader/pacemaker.h"
#include "loader/protocol.h"
#include "store/layout.h"

namespace dsec::loader {
namespace {

using Need = Fetcher::Need;

Result<> MountErofs(const std::string& metadata, const std::string& data,
                    const std::string& target) {
  return Sys(mount(metadata.c_str(), target.c_str(), "erofs", MS_RDONLY | MS_NODEV,
                   ("device=" + data).c_str()),
             "mount EROFS");
}

// Either way the data is read by direct I/O: it is cached once, and reads wait side by side.
Result<> MountDevices(int metadata, const std::string& data, const std::string& target) {
  if (MountErofs(PathOf(metadata), data + ",directio", target)) return {};
  DSEC_LET(const Fd metadata_file, OpenAt(AT_FDCWD, PathOf(metadata), O_RDONLY));
  DSEC_LET(const Fd data_file, OpenAt(AT_FDCWD, data, O_RDONLY));
  DSEC_LET(const LoopDevice metadata_device, AttachLoopDevice(metadata_file.Get()));
  DSEC_LET(const LoopDevice data_device, AttachLoopDevice(data_file.Get()));
  Result<> mounted = MountErofs(metadata_device.path, data_device.path, target);
  if (!mounted && mounted.error().system_error == ENODEV) {
    return Fail(Code::kHostUnsupported, "this kernel has no EROFS; try `modprobe erofs`");
  }
  return mounted;
}

// Other threads may be reading the environment, so the old one is left in place.
void ReplaceEnvironment(std::vector<std::string> entries) {
  static std::list<std::pair<std::vector<std::string>, std::vector<char*>>> all;
  auto& [texts, pointers] = all.emplace_back(std::move(entries), std::vector<char*>());
  pointers = PointersTo(texts);
  environ = pointers.data();
}

class Layers {
 public:
  Layers(std::string data_dir, std::string folder, Fd board_file, std::shared_ptr<Board> board,
         FuseFiles& files)
      : data_dir_(std::move(data_dir)),
        folder_(std::move(folder)),
        board_file_(std::move(board_file)),
        board_(std::move(board)),
        files_(files),
        cache_(data_dir_, board_->counters),
        fetcher_(cache_, board_->counters),
        pacemaker_(board_->pulse) {}

  Result<> Handle(const Message& request, int socket) {
    if (request.Is(Kind::kHello)) return Greet(request, socket);
    if (!fetcher_.CurrentSource()) return Fail(Code::kInternal, "no server has said hello");
    if (request.Is(Kind::kMount)) return Mount(request, socket);
    if (request.Is(Kind::kOpenFlat)) return OpenFlat(request.Int(Tag::kId), socket);
    if (request.Is(Kind::kPrefetch)) {
      DSEC_TRY(Prefetch(request.Texts(Tag::kDigest), socket));
    } else if (request.Is(Kind::kUnmount)) {
      std::unique_lock lock(mutex_);
      const auto entry = mounted_.extract(request.Int(Tag::kId));
      lock.unlock();
      if (entry) Unmount(entry.mapped());
    } else {
      return Fail(Code::kInternal, "the data process got a request that it does not know");
    }
    return jail::SendParcel(socket, Message(Kind::kOk), {});
  }

 private:
  struct Mounted {
    std::string digest;
    int64_t id = 0;
    int64_t cell = 0;
    std::shared_ptr<LayerDevice> device;
    std::shared_ptr<FlatFile> flat;  // Served under the next id.
    std::string flat_path;
  };
  // Given each chunk, in order. An error ends the transfer.
  using Sink = std::function<Result<>(const std::string&)>;

  std::string TargetOf(const Mounted& layer) const {
    return fmt::format("{}/{}", folder_, layer.id);
  }

  Result<> Greet(const Message& hello, int socket) {
    if (hello.Int(Tag::kVersion) != kVersion) {
      return Fail(Code::kConflict,
                  "the data process is from another version of dsec; go on with that version "
                  "until its sandboxes have ended, or end them with `dsec reset`");
    }
    const std::scoped_lock lock(mutex_);
    ReplaceEnvironment(hello.Texts(Tag::kEnv));  // It has the store's credentials.
    const StoreSettings settings{.location = hello.Text(Tag::kLocation),
                                 .s3_endpoint = hello.Text(Tag::kEndpoint),
                                 .s3_region = hello.Text(Tag::kRegion)};
    DSEC_LET(const auto objects, store::OpenObjectStore(settings, data_dir_));
    const Source source{objects->Location() + " " + settings.s3_endpoint,
                        std::make_shared<store::LayerReader>(objects, hello.Int(Tag::kRate)),
                        fetcher_.CurrentSource()};
    fetcher_.Configure(std::make_shared<const Source>(source), hello.Seconds(Tag::kDeadline));
    cache_.SetLimit(hello.Int(Tag::kCacheMb) << 20);
    DSEC_TRY(jail::SendParcel(socket, Message(Kind::kOk), {board_file_.Get()}));
    for (const auto& [id, layer] : mounted_) DSEC_TRY(HandOver(layer, socket));
    return jail::SendParcel(socket, Message(Kind::kOk), {});
  }

  Result<> HandOver(const Mounted& layer, int socket) const {
    const std::string target = TargetOf(layer);
    DSEC_LET(const Fd tree,
             SysFd(open_tree(AT_FDCWD, target.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC),
                   "clone the mount", target));
    Message message(Kind::kLayer);
    message.Add(Tag::kDigest, layer.digest)
        .AddInt(Tag::kId, layer.id)
        .AddInt(Tag::kCell, layer.cell);
    return jail::SendParcel(socket, message, {tree.Get()});
  }

  // Keeps several chunks on their way. Each gets `patience`, as in Fetcher::Request.
  Result<> Transfer(const std::vector<store::Chunk>& chunks, Need need, double patience,
                    const Sink& sink) {
    constexpr size_t kWindow = 32;
    struct Arrivals {
      std::mutex mutex;
      std::condition_variable changed;
      std::map<size_t, Result<Bytes>> chunks;
    };
    const auto arrivals = std::make_shared<Arrivals>();
    Result<> status;
    for (size_t next = 0, asked = 0; status && next < chunks.size(); ++next) {
      for (; asked < std::min(next + kWindow, chunks.size()); ++asked) {
        const auto done = [arrivals, asked](const Result<Bytes>& bytes) {
          const std::scoped_lock lock(arrivals->mutex);
          arrivals->chunks.emplace(asked, bytes);
          arrivals->changed.notify_one();
        };
        fetcher_.Get({chunks[asked], need, patience, nullptr, arrivals.get(), done});
      }
      std::unique_lock lock(arrivals->mutex);
      arrivals->changed.wait(lock, [&] { return arrivals->chunks.contains(next); });
      const Result<Bytes> bytes = std::move(arrivals->chunks.extract(next).mapped());
      lock.unlock();
      status = bytes ? sink(**bytes) : Fail(bytes.error());
    }
    if (!status) fetcher_.Cancel(arrivals.get());
    return status;
  }

  static Result<store::Chunk> IndexOf(const std::string& digest) {
    DSEC_LET(std::string hash, store::HashIn(digest));
    return store::Chunk{Fetcher::kIndex, std::move(hash)};
  }

  // `size` is that of its text.
  Result<store::LayerIndex> LoadIndex(const store::Chunk& name, Need need, double patience,
                                      int64_t* size = nullptr) {
    store::LayerIndex index;
    DSEC_TRY(Transfer({name}, need, patience, [&](const std::string& text) -> Result<> {
      if (size != nullptr) *size = std::ssize(text);
      DSEC_LET(index, store::DecodeIndex(text));
      return {};
    }));
    return index;
  }

  bool Cached(const std::vector<store::Chunk>& chunks) {
    return std::ranges::all_of(chunks, [this](const auto& one) { return cache_.Has(one.sha256); });
  }

  // The kernel reads it bit by bit and unchecked, so it gets a copy that has no name.
  Result<Fd> LoadMetadata(const store::LayerIndex& index, double patience) {
    Result<Fd> file = OpenAt(AT_FDCWD, data_dir_, O_TMPFILE | O_RDWR, 0600);
    if (!file || fallocate(file->Get(), 0, 0, index.MetadataSize()) != 0) {
      file = SysFd(memfd_create("metadata", MFD_CLOEXEC), "hold a layer's metadata");
    }
    if (!file) return file;
    DSEC_TRY(Transfer(index.metadata, Need::kMount, patience,
                      [&](const std::string& bytes) { return WriteAll(file->Get(), bytes); }));
    return file;
  }

  Result<> Mount(const Message& request, int socket) {
    Mounted layer{.digest = request.Text(Tag::kDigest)};
    const double patience = request.Seconds(Tag::kDeadline);
    const bool only_cached = request.Has(Tag::kOnlyCached);
    Failure partial = Fail(Code::kNotFound, "the cache does not have the whole layer");
    DSEC_LET(const store::Chunk name, IndexOf(layer.digest));
    if (only_cached && !Cached({name})) return partial;
    DSEC_LET(store::LayerIndex index, LoadIndex(name, Need::kMount, patience));
    if (only_cached && !(Cached(index.metadata) && Cached(index.chunks))) return partial;
    DSEC_LET(const Fd metadata, LoadMetadata(index, patience));

    std::unique_lock lock(mutex_);
    auto* const cell = std::ranges::find_if(board_->cells, &Cell::Free);
    if (cell == board_->cells.end()) {
      return Fail(Code::kOverloaded,
                  fmt::format("a node can have at most {} layers mounted", board_->cells.size()));
    }
    layer.id = last_id_ + 1;
    last_id_ += 2;
    layer.cell = cell - board_->cells.begin();
    cell->Open(layer.id);
    pacemaker_.AddLayer();
    lock.unlock();
    layer.device = std::make_shared<LayerDevice>(layer.digest, std::move(index.chunks), fetcher_,
                                                 *cell, board_->counters);
    const std::string data = files_.Add(layer.id, layer.device);
    Result<> mounted = MakeDir(AT_FDCWD, TargetOf(layer), 0700);
    if (mounted) mounted = MountDevices(metadata.Get(), data, TargetOf(layer));
    if (mounted) mounted = AddFlat(layer, metadata.Get(), index.MetadataSize());

    // In one step, so that a mount is known either to this server or to the next.
    lock.lock();
    if (mounted) mounted = HandOver(layer, socket);
    if (mounted) mounted_.emplace(layer.id, layer);
    lock.unlock();
    if (!mounted) Unmount(layer);
    return mounted;
  }

  Result<> AddFlat(Mounted& layer, int metadata, int64_t metadata_size) {
    DSEC_LET(layer.flat, FlatFile::Make(metadata, metadata_size, layer.device));
    layer.flat_path = files_.Add(layer.id + 1, layer.flat);
    return {};
  }

  Result<> OpenFlat(int64_t id, int socket) {
    std::unique_lock lock(mutex_);
    const auto found = mounted_.find(id);
    if (found == mounted_.end()) return Fail(Code::kUnavailable, "the layer is no longer mounted");
    const Mounted layer = found->second;
    lock.unlock();
    DSEC_LET(const Fd file, OpenAt(AT_FDCWD, layer.flat_path, O_RDONLY));
    Message answer(Kind::kOk);
    answer.AddInt(Tag::kDataStart, layer.flat->DataStart()).AddInt(Tag::kTotal, layer.flat->Size());
    return jail::SendParcel(socket, answer, {file.Get()});
  }

  void Unmount(const Mounted& layer) {
    layer.device->Close();
    pacemaker_.RemoveLayer();
    umount2(TargetOf(layer).c_str(), MNT_DETACH);
    rmdir(TargetOf(layer).c_str());
    files_.Remove(layer.id);
    files_.Remove(layer.id + 1);
    fetcher_.FreeMemory();
  }

  Result<> Prefetch(const std::vector<std::string>& digests, int socket) {
    constexpr double kReportPause = 0.1;
    std::vector<store::Chunk> names;
    std::vector<store::Chunk> chunks;
    std::set<std::string> seen;
    int64_t total = 0;
    int64_t footprint = 0;
    int64_t done = 0;
    const auto report = [&] {
      return jail::SendParcel(
          socket, Message(Kind::kProgress).AddInt(Tag::kDone, done).AddInt(Tag::kTotal, total), {});
    };
    for (const std::string& digest : digests) {
      DSEC_LET(names.emplace_back(), IndexOf(digest));
      int64_t size = 0;
      DSEC_LET(const store::LayerIndex index, LoadIndex(names.back(), Need::kPrefetch, 0, &size));
      footprint += Cache::Footprint(size);
      for (const auto* part : {&index.metadata, &index.chunks}) {
        for (const store::Chunk& chunk : *part) {
          if (!seen.insert(chunk.sha256).second) continue;
          chunks.push_back(chunk);
          total += chunk.size;
          footprint += Cache::Footprint(chunk.size);
        }
      }
      DSEC_TRY(report());
    }
    if (footprint > cache_.Limit()) {
      return Fail(Code::kLimitExceeded,
                  fmt::format("the layers take {} MiB, and store.cache_mb is {}",
                              (footprint >> 20) + 1, cache_.Limit() >> 20));
    }
    double reported_at = SteadyTime();
    DSEC_TRY(Transfer(chunks, Need::kPrefetch, 0, [&](const std::string& bytes) {
      done += std::ssize(bytes);
      if (done < total && SteadyTime() < reported_at + kReportPause) return Ok();
      reported_at = SteadyTime();
      return report();
    }));
    if (Cached(names) && Cached(chunks)) return {};
    return Fail(Code::kNodeExhausted,
                "the cache did not keep all of the layers: its disk is full or cannot be written, "
                "or other reads needed the room");
  }

  const std::string data_dir_;
  const std::string folder_;
  const Fd board_file_;
  const std::shared_ptr<Board> board_;
  FuseFiles& files_;
  Cache cache_;
  Fetcher fetcher_;
  Pacemaker pacemaker_;

  std::mutex mutex_;
  std::map<int64_t, Mounted> mounted_;
  int64_t last_id_ = 1;
};

}  // namespace

Resident::Service LayerService(std::string data_dir) {
  return [data_dir = std::move(data_dir)](const std::string& folder) -> Result<Resident::Handler> {
    DSEC_LET(Fd board_file, Board::Create());
    DSEC_LET(const auto board, Board::Map(board_file.Get()));
    DSEC_TRY(MakeDir(AT_FDCWD, folder + "/data", 0700));
    DSEC_LET(FuseFiles* const files,
             FuseFiles::Mount(folder + "/data", [board] { board->HoldWhileAlive(); }));
    // Its threads run until the process ends.
    auto* const layers = new Layers(data_dir, folder, std::move(board_file), board, *files);
    return [layers](const Message& request, const std::vector<Fd>& /*fds*/, int socket) {
      return layers->Handle(request, socket);
    };
  };
}

}  // namespace dsec::loader
