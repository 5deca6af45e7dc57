#include "loader/mounts.h"

#include <fcntl.h>
#include <sys/mount.h>

#include <algorithm>
#include <future>
#include <unordered_map>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "loader/cache.h"
#include "loader/client.h"
#include "loader/pin_keeper.h"
#include "loader/protocol.h"

namespace dsec {
namespace loader {
namespace {

using LayerResult = Result<std::shared_ptr<const MountedLayer>>;

// The server's copy of a mount. The data process keeps its own until it is told otherwise.
struct Attached : MountedLayer {
  Attached() = default;
  Attached(const Attached&) = delete;
  Attached& operator=(const Attached&) = delete;
  ~Attached() override { Detach(); }

  void Detach() {
    if (path.empty()) return;
    umount2(path.c_str(), MNT_DETACH);
    rmdir(std::exchange(path, {}).c_str());
  }

  LayerHealth Health() const override {
    LayerHealth health = cell->Read(id);
    client->Heartbeat().AddTo(health);
    health.dead |= !client->Alive();
    return health;
  }

  std::string LastFailure() const override { return cell->LastFailure(); }
  Result<FlatLayer> OpenFlat() const override { return client->OpenFlat(id); }

  std::shared_ptr<Client> client;
  int64_t id = 0;
  const Cell* cell = nullptr;
  PinKeeper::Hold pin;
  double idle_since = kForever;
};

class Mounts : public NodeMounts, public std::enable_shared_from_this<Mounts> {
 public:
  Mounts(Loop& loop, const store::Store& store, const Settings& settings, Fd host_mounts)
      : loop_(loop),
        data_dir_(settings.server.data_dir),
        folder_(data_dir_ + "/layer-mounts"),
        settings_(settings.store),
        host_mounts_(std::move(host_mounts)),
        pins_(std::make_shared<PinKeeper>(store)) {}
  Mounts(const Mounts&) = delete;
  Mounts& operator=(const Mounts&) = delete;
  // A server that fails to start leaves the pins to the sandboxes that live on.
  ~Mounts() override { pins_->Stop(); }

  Result<> Open() {
    // An earlier server's mounts went with its namespace, and left their folders.
    DSEC_TRY(RemoveTree(AT_FDCWD, folder_));
    DSEC_TRY(MakeDir(AT_FDCWD, folder_, 0700));
    Result<std::shared_ptr<Client>> client = Greet();
    if (!client && client.error().code == Code::kUnavailable) {
      std::this_thread::sleep_for(Seconds(1));  // It may have been killed just now.
      client = Greet();
    }
    DSEC_LET(client_, std::move(client));
    return {};
  }

  Result<> Start() override {
    DSEC_TRY(LiveClient());
    pins_->Reconcile();
    const double pause = std::clamp(settings_.unmount_after / 4, 0.05, 1.0);
    std::thread([self = shared_from_this(), pause] {
      for (bool healthy = true;; std::this_thread::sleep_for(Seconds(pause))) {
        self->Unmount(self->settings_.unmount_after);
        const auto client = self->LiveClient();
        if (std::exchange(healthy, client.has_value()) && !client) {
          log::Error("no data process", {{"error", client.error().message}});
        }
      }
    }).detach();
    return {};
  }

  Result<> Close() override {
    constexpr double kUnpinPatience = 2;  // The next server removes the pins that are left.
    Unmount(0);
    log::IfFailed("unpin layers", pins_->AwaitUnpins(kUnpinPatience));
    // Never given back, so that no other thread starts a process before the server exits.
    starting_.lock();
    const std::scoped_lock lock(mutex_);
    return attached_.empty() ? kDataProcess.Stop(data_dir_) : Ok();
  }

  std::optional<std::string> Cached(const std::string& hash) const override {
    return Cache::Peek(data_dir_, hash);
  }

  std::shared_ptr<const MountedLayer> Find(const std::string& digest) override {
    const std::scoped_lock lock(mutex_);
    return FindLocked(digest);
  }

  LayerResult Acquire(const std::string& digest) override {
    const auto promise = std::make_shared<std::promise<LayerResult>>();
    Request(digest, [promise](const LayerResult& layer) { promise->set_value(layer); });
    return promise->get_future().get();
  }

  Task<MountedLayers> AcquireAll(std::vector<std::string> digests) override {
    struct Gathering {
      MountedLayers layers;
      size_t missing = 0;
      Result<> status;
      Condition changed;
    };
    const auto all = std::make_shared<Gathering>();
    for (const std::string& digest : digests) {
      const size_t place = all->layers.size();
      if (all->layers.emplace_back(Find(digest))) continue;
      ++all->missing;
      Request(digest, [this, all, place](const LayerResult& layer) {
        loop_.Post([all, place, layer] {
          --all->missing;
          if (layer && all->status) all->layers[place] = *layer;
          if (!layer && all->status) all->status = Fail(layer.error());
          all->changed.NotifyAll();
        });
      });
    }
    while (all->missing > 0 && all->status) co_await all->changed.Wait();
    MountedLayers layers = std::move(all->layers);
    if (!all->status) co_return Fail(all->status.error());
    co_return layers;
  }

  Result<> Prefetch(const std::vector<std::string>& digests,
                    const PrefetchProgress& progress) override {
    const double start = SteadyTime();
    std::vector<PinKeeper::Hold> holds;
    holds.reserve(digests.size());
    for (const std::string& digest : digests) holds.push_back(pins_->Take(digest));
    for (const std::string& digest : digests) DSEC_TRY(AwaitPin(digest, start));
    DSEC_LET(const auto client, LiveClient());
    return client->Prefetch(digests, progress);
  }

  Result<> DropIdle() override {
    constexpr double kLeastPatience = 10;
    Unmount(0);
    return pins_->AwaitUnpins(std::max(settings_.read_deadline, kLeastPatience));
  }

  LoadingStats Stats() override {
    const std::scoped_lock lock(mutex_);
    if (!client_) return {.cache_limit = settings_.cache_mb << 20};
    const Counters& counts = client_->Counts();
    return {.chunks_fetched = counts.chunks_fetched,
            .bytes_fetched = counts.bytes_fetched,
            .bytes_loaded = counts.bytes_loaded,
            .chunks_refetched = counts.chunks_refetched,
            .fetch_retries = counts.fetch_retries,
            .read_failures = counts.read_failures,
            .cache_hits = counts.cache_hits,
            .cache_damaged = counts.cache_damaged,
            .cache_bytes = counts.cache_bytes,
            .cache_limit = settings_.cache_mb << 20,
            .layers_mounted = std::ssize(attached_) + unmounting_};
  }

 private:
  using Callback = std::function<void(const LayerResult&)>;

  std::shared_ptr<const MountedLayer> FindLocked(const std::string& digest) {
    const auto found = attached_.find(digest);
    if (found == attached_.end() || found->second->Health().dead) return nullptr;
    found->second->idle_since = kForever;
    return found->second;
  }

  Result<std::shared_ptr<Client>> Greet() {
    const auto adopt = [this](const std::shared_ptr<Client>& client, Client::Layer layer) {
      const std::string digest = layer.digest;
      Result<std::shared_ptr<Attached>> attached =
          Attach(client, std::move(layer), pins_->Take(digest, true));
      if (!attached) return Result<>(Fail(attached.error()));
      std::unique_lock lock(mutex_);
      // If there are two, a server was killed while it unmounted the older.
      if (auto older = std::exchange(attached_[digest], *attached)) retired_.push_back(older);
      return Ok();
    };
    return Client::Greet(data_dir_, settings_, adopt);
  }

  Result<std::shared_ptr<Client>> LiveClient() {
    const std::scoped_lock starting(starting_);
    if (client_ && client_->Alive()) return client_;
    if (client_ && !std::exchange(mourned_, true)) {
      log::Error("the data process has died, and the sandboxes that it served cannot go on");
    }
    DSEC_TRY(kDataProcess.Start(data_dir_, host_mounts_.Get()));
    DSEC_LET(auto client, Greet());
    if (!client) return Fail(Code::kUnavailable, "the data process ended as soon as it started");
    mourned_ = false;
    const std::scoped_lock lock(mutex_);
    client_ = client;
    return client;
  }

  Result<std::shared_ptr<Attached>> Attach(const std::shared_ptr<Client>& client,
                                           Client::Layer layer, PinKeeper::Hold pin) const {
    auto attached = std::make_shared<Attached>();
    attached->digest = layer.digest;
    attached->client = client;
    attached->id = layer.id;
    attached->cell = layer.cell;
    attached->pin = std::move(pin);
    // A name of its own, since an earlier mount of this layer may still be on its way out.
    attached->path = folder_ + "/" + RandomHex(8);
    DSEC_TRY(MakeDir(AT_FDCWD, attached->path, 0700));
    DSEC_TRY(Sys(
        move_mount(layer.tree.Get(), "", AT_FDCWD, attached->path.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
        "attach a layer at", attached->path));
    return attached;
  }

  // `done` is called once, on any thread.
  void Request(const std::string& digest, Callback done) {
    std::unique_lock lock(mutex_);
    if (const auto layer = FindLocked(digest)) {
      lock.unlock();
      done(layer);
      return;
    }
    std::vector<Callback>& waiting = loading_[digest];
    waiting.push_back(std::move(done));
    if (waiting.size() > 1) return;
    threads_.Post([self = shared_from_this(), digest, start = SteadyTime()] {
      self->Finish(digest, self->Load(digest, start));
    });
  }

  void Finish(const std::string& digest, Result<std::shared_ptr<Attached>> loaded) {
    std::unique_lock lock(mutex_);
    if (loaded) {
      if (auto dead = std::exchange(attached_[digest], *loaded)) retired_.push_back(dead);
    }
    const std::vector<Callback> waiting = std::move(loading_.extract(digest).mapped());
    lock.unlock();
    const LayerResult layer =
        loaded ? LayerResult(*loaded) : Fail("layer " + digest, loaded.error());
    for (const Callback& done : waiting) done(layer);
  }

  Result<> AwaitPin(const std::string& digest, double start) {
    constexpr double kMissingPatience = 6;  // 3FS repeats for 5 s that a file is missing.
    while (true) {
      const Result<> pinned =
          pins_->AwaitPin(digest, start + settings_.read_deadline - SteadyTime());
      if (pinned) return {};
      const double waited = SteadyTime() - start;
      const bool missing = pinned.error().code == Code::kLayerUnavailable;
      if (waited < settings_.read_deadline && !(missing && waited > kMissingPatience)) continue;
      const char* lead = missing ? "" : "the store could not be used within store.read_deadline: ";
      return Fail(Code::kLayerUnavailable, lead + pinned.error().message);
    }
  }

  Result<std::shared_ptr<Attached>> Load(const std::string& digest, double start) {
    constexpr double kFirstPatience = 1;
    const auto left = [&] {
      return std::max(start + settings_.read_deadline - SteadyTime(), kFirstPatience);
    };
    PinKeeper::Hold pin = pins_->Take(digest);
    const bool pinned = pins_->AwaitPin(digest, kFirstPatience).has_value();
    DSEC_LET(const auto client, LiveClient());
    // A layer that is all in the cache starts without the store, and is pinned once that is back.
    Result<Client::Layer> layer = client->Mount(digest, left(), !pinned);
    if (!layer && !pinned) {
      DSEC_TRY(AwaitPin(digest, start));
      layer = client->Mount(digest, left(), false);
    }
    if (!layer) return Fail(layer.error());
    const int64_t id = layer->id;
    auto attached = Attach(client, std::move(*layer), std::move(pin));
    if (!attached) log::IfFailed("unmount a layer", client->Unmount(id));
    return attached;
  }

  // Unmounts what nobody has held for `seconds`, and lets go of dead mounts.
  void Unmount(double seconds) {
    const std::scoped_lock one_at_a_time(unmounting_turn_);
    std::unique_lock lock(mutex_);
    std::vector<std::shared_ptr<Attached>> going = std::exchange(retired_, {});
    const double now = SteadyTime();
    std::erase_if(attached_, [&](const auto& entry) {
      const std::shared_ptr<Attached>& layer = entry.second;
      layer->idle_since = layer.use_count() > 1 ? kForever : std::min(layer->idle_since, now);
      if (now - layer->idle_since < seconds && !layer->Health().dead) return false;
      going.push_back(layer);
      return true;
    });
    unmounting_ = std::ssize(going);
    lock.unlock();
    for (std::shared_ptr<Attached>& layer : going) {
      if (!layer->Health().dead) {
        // Ours first: the last unmount waits for reads, which only the data process can end.
        layer->Detach();
        log::IfFailed("unmount a layer", layer->client->Unmount(layer->id));
      }
      layer.reset();
      --unmounting_;
    }
  }

  Loop& loop_;
  const std::string data_dir_;
  const std::string folder_;
  const StoreSettings settings_;
  const Fd host_mounts_;
  const std::shared_ptr<PinKeeper> pins_;
  Threads threads_{256};

  std::mutex starting_;
  bool mourned_ = false;
  std::mutex unmounting_turn_;
  std::atomic<int64_t> unmounting_ = 0;

  std::mutex mutex_;
  std::shared_ptr<Client> client_;  // Changes only with `starting_` held too.
  std::unordered_map<std::string, std::shared_ptr<Attached>> attached_;
  std::vector<std::shared_ptr<Attached>> retired_;
  std::unordered_map<std::string, std::vector<Callback>> loading_;
};

}  // namespace
}  // namespace loader

Result<std::shared_ptr<NodeMounts>> OpenNodeMounts(Loop& loop, const store::Store& store,
                                                   const Settings& settings, Fd host_mounts) {
  auto mounts = std::make_shared<loader::Mounts>(loop, store, settings, std::move(host_mounts));
  DSEC_TRY(mounts->Open());
  return mounts;
}

}  // namespace dsec
