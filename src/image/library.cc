#include "image/library.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "image/budget.h"
#include "image/convert.h"
#include "image/fit_cache.h"
#include "image/name.h"
#include "image/name_table.h"
#include "image/record.h"
#include "store/hold.h"
#include "store/upkeep.h"

namespace dsec {
namespace {

constexpr size_t kSpoolBatchSize = 1 << 20;
constexpr double kProgressInterval = 0.1;

Failure ImportFailure(Error error) {
  if (error.system_error != ENOSPC && error.system_error != EDQUOT) return Fail(std::move(error));
  error.code = Code::kNodeExhausted;
  return Fail("the server's disk is full", std::move(error));
}

std::vector<std::string> DigestsOf(const ImageInfo& image) {
  std::vector<std::string> digests;
  digests.reserve(image.layers.size());
  for (const LayerInfo& layer : image.layers) digests.push_back(layer.digest);
  return digests;
}

// overlayfs refuses a repeat, and only the highest one counts.
std::vector<LayerInfo> WithoutRepeats(const std::vector<LayerInfo>& layers) {
  std::vector<LayerInfo> kept;
  for (const LayerInfo& layer : layers) {
    std::erase_if(kept, [&](const LayerInfo& lower) { return lower.digest == layer.digest; });
    kept.push_back(layer);
  }
  return kept;
}

// The build cache's other names only keep layers, and a build's sandboxes are created from them.
bool IsStepResult(const std::string& name) {
  return name.starts_with(kBuildCachePrefix) &&
         !name.starts_with(std::string(kBuildCachePrefix) + "layers:");
}

class Library : public ImageService {
 public:
  Library(Loop& loop, store::Store shared, CachingMounts& mounts, std::string imports,
          ImageSettings limits)
      : loop_(loop),
        store_(std::move(shared)),
        mounts_(mounts),
        imports_(std::move(imports)),
        limits_(limits),
        names_(loop, store_.objects, store_.clustered),
        fits_(store_, mounts, limits) {}
  ~Library() override { stopping_ = true; }

  Task<ImageInfo> Import(Caller caller, std::string name, ByteSource& archive,
                         ImportOptions options, ProgressSink progress) override {
    DSEC_CO_LET(name, image::FullName(name));
    auto spool = co_await Spool(archive);
    if (!spool) co_return ImportFailure(spool.error());

    const auto sink = std::make_shared<ProgressSink>(std::move(progress));
    const image::Conversion conversion{name, imports_ + "/" + RandomHex(8), limits_, Reporter(sink),
                                       std::move(options)};
    auto import = [&]() -> Result<ImageInfo> {
      const image::LayerStore layers(store_, caller.project);
      if (conversion.options.onto) DSEC_TRY(layers.Keep(DigestsOf(*conversion.options.onto)));
      DSEC_LET(ImageInfo made, ConvertInScratch(std::move(*spool), conversion, layers));
      DSEC_TRY(names_.Write(caller.project, made, layers));
      return made;
    };
    auto image = co_await converters_.Run(import);
    names_.Changed(caller.project, name, image);
    if (!image) co_return ImportFailure(image.error());
    log::Info("image_imported",
              {{"name", name}, {"digest", image->digest}, {"request_id", caller.request_id}});
    co_return image;
  }

  Task<ImageInfo> Name(Caller caller, std::string name, ImageInfo image) override {
    DSEC_CO_LET(name, image::FullName(name));
    image.layers = WithoutRepeats(image.layers);
    DSEC_CO_TRY(image::Budget(limits_).CheckLayers(std::ssize(image.layers)));
    image = image::Stamped(std::move(image), name);
    auto write = [&]() -> Result<ImageInfo> {
      DSEC_TRY(names_.Write(caller.project, image, image::LayerStore(store_, caller.project)));
      return image;
    };
    auto named = co_await holders_.Run(write);
    names_.Changed(caller.project, name, named);
    co_return named;
  }

  Task<int> ConvertedLayers(Caller caller, std::vector<std::string> diff_ids) override {
    auto count = [&] {
      return image::ConvertedLayers(diff_ids, image::LayerStore(store_, caller.project));
    };
    co_return co_await holders_.Run(count);
  }

  Task<ImageInfo> Inspect(Caller caller, std::string name) override {
    DSEC_CO_LET(name, image::FullName(name));
    DSEC_CO_LET(ImageInfo image, co_await names_.Find(caller.project, name));
    if (!IsStepResult(name) || image.layers.empty()) co_return image;
    // Only the step's own layer: making it again would repair no other.
    auto test = [&] {
      return image::LayerStore(store_, caller.project).IsSound(image.layers.back().digest);
    };
    DSEC_CO_LET(const bool sound, co_await holders_.Run(test));
    if (!sound) co_return Fail(Code::kLayerUnavailable, "the layer of " + name + " is damaged");
    co_return image;
  }

  Task<ImageHold> Fit(Caller caller, std::vector<ImageInfo>& images) override {
    return fits_.Fit(std::move(caller.project), images);
  }

  Task<std::vector<ImageInfo>> List(Caller caller) override { return names_.List(caller.project); }

  Task<> Remove(Caller caller, std::string name) override {
    DSEC_CO_LET(name, image::FullName(name));
    co_return co_await names_.Remove(caller.project, name);
  }

  Task<> Prefetch(Caller caller, std::string name, ProgressSink progress) override {
    DSEC_CO_LET(const ImageInfo image, co_await Inspect(caller, name));
    const auto sink = std::make_shared<ProgressSink>(std::move(progress));
    auto prefetch = [&, report = Reporter(sink)] {
      return mounts_.Prefetch(DigestsOf(image), [&](int64_t done, int64_t total) {
        return report({"fetching " + image.name, done, total}).has_value();
      });
    };
    co_return co_await prefetchers_.Run(prefetch);
  }

  Task<Collected> Collect(Caller caller, bool dry_run, ProgressSink progress) override {
    auto nothing = [] { return Ok(); };
    DSEC_CO_TRY(co_await releaser_.Run(nothing));  // Holds that have been let go are gone then.
    const auto sink = std::make_shared<ProgressSink>(std::move(progress));
    auto collect = [&, report = Reporter(sink)]() -> Result<Collected> {
      DSEC_TRY(store_.objects->Now());  // Else DropIdle would wait long for a store that is down.
      // Also for a dry run, so that it tells what the real one would do.
      DSEC_TRY(mounts_.DropIdle());
      return store::Collect(store_, dry_run, report);
    };
    DSEC_CO_LET(const Collected collected, co_await keepers_.Run(collect));
    if (dry_run) co_return collected;
    log::Info("store_collected", {{"layers", collected.layers},
                                  {"bytes", collected.bytes},
                                  {"request_id", caller.request_id}});
    co_return collected;
  }

  Task<StoreReport> Check(Caller caller, ProgressSink progress) override {
    const auto sink = std::make_shared<ProgressSink>(std::move(progress));
    const store::Legible legible = [](const std::string& record) {
      return image::DecodeRecord("", record).has_value();
    };
    auto check = [&, report = Reporter(sink)] {
      return store::Check(store_, caller.project, legible, report);
    };
    co_return co_await keepers_.Run(check);
  }

  Task<ImageHold> BeginBuild(Caller caller) override {
    const auto hold = ReleasedAside(std::make_unique<store::Hold>(store_));
    auto keep = [&] { return hold->KeepBuildSteps(caller.project); };
    DSEC_CO_TRY(co_await holders_.Run(keep));
    co_return ImageHold(hold);
  }

 private:
  // For what blocks when it is destroyed.
  template <typename T>
  std::shared_ptr<T> ReleasedAside(std::unique_ptr<T> owner) {
    return {owner.release(), [this](T* held) { releaser_.Post([held] { delete held; }); }};
  }

  // Into a file without a name, which no failure can leave behind.
  Task<Fd> Spool(ByteSource& archive) {
    Fd file;
    std::string batch;
    auto write = [&]() -> Result<> {
      if (!file) {
        const std::string path = imports_ + "/" + RandomHex(8);
        DSEC_LET(file, OpenAt(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600));
        DSEC_TRY(Sys(unlink(path.c_str()), "unlink", path));
      }
      if (!image::IsZeros(batch)) return WriteAll(file.Get(), batch);
      // A raw disk is mostly zeros.
      const off_t end = lseek(file.Get(), std::ssize(batch), SEEK_CUR);
      return Sys(end < 0 ? end : ftruncate(file.Get(), end), "extend an import's file");
    };
    int64_t size = 0;
    for (bool ended = false; !ended;) {
      DSEC_CO_LET(const std::string piece, co_await archive.Read());
      ended = piece.empty();
      size += std::ssize(piece);
      DSEC_CO_TRY(image::Budget(limits_).CheckStream(size));
      batch += piece;
      if (!ended && batch.size() < kSpoolBatchSize) continue;
      DSEC_CO_TRY(co_await spoolers_.Run(write));
      batch.clear();
    }
    co_return file;
  }

  // Carries progress from a worker to the loop: each new step and each step's end, else sparingly.
  store::Report Reporter(std::weak_ptr<ProgressSink> sink) {
    return [this, sink = std::move(sink), last = Progress(),
            due = 0.0](const Progress& progress) mutable -> Result<> {
      if (stopping_) return Fail(Code::kUnavailable, "the server is stopping");
      const bool just_ended = progress.done == progress.total && progress.done != last.done;
      if (progress.step == last.step && !just_ended && SteadyTime() < due) return {};
      last = progress;
      due = SteadyTime() + kProgressInterval;
      loop_.Post([sink, progress] {
        if (const auto call = sink.lock(); call && *call) (*call)(progress);
      });
      return {};
    };
  }

  static Result<ImageInfo> ConvertInScratch(Fd archive, const image::Conversion& conversion,
                                            const image::LayerStore& layers) {
    DSEC_TRY(MakeDir(AT_FDCWD, conversion.scratch, 0700));
    Result<ImageInfo> image;
    try {
      image = image::Convert(std::move(archive), conversion, layers);
    } catch (const std::bad_alloc&) {
      image = Fail(Code::kNodeExhausted, "the server lacks the memory to convert this image");
    }
    log::IfFailed("remove_import", RemoveTree(AT_FDCWD, conversion.scratch));
    malloc_trim(0);  // Else this thread's heap keeps the memory of the largest tree for good.
    return image;
  }

  Loop& loop_;
  const store::Store store_;
  LayerMounts& mounts_;
  const std::string imports_;
  const ImageSettings limits_;
  std::atomic<bool> stopping_ = false;
  image::NameTable names_;
  image::FitCache fits_;
  // Last, so that their work ends before the rest is destroyed. A pool for each kind of work, so
  // that none waits behind a longer kind.
  Workers releaser_{1};
  Workers holders_{4};
  Workers spoolers_{2};
  Workers converters_{4};
  Workers prefetchers_{4};
  Workers keepers_{2};
};

}  // namespace

Result<std::unique_ptr<ImageService>> OpenImageLibrary(Loop& loop, store::Store shared,
                                                       CachingMounts& mounts,
                                                       const std::string& data_dir,
                                                       ImageSettings settings) {
  std::string imports = data_dir + "/imports";
  DSEC_TRY(RemoveTree(AT_FDCWD, imports));
  DSEC_TRY(MakeDir(AT_FDCWD, imports, 0700));
  return std::make_unique<Library>(loop, std::move(shared), mounts, std::move(imports), settings);
}

}  // namespace dsec
