#include "image/name_table.h"

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "image/record.h"
#include "store/entry.h"
#include "store/layout.h"

namespace dsec::image {
namespace {

constexpr int kFinderThreads = 8;
constexpr int kOtherThreads = 2;
constexpr size_t kMaxKnownNames = 16384;
constexpr double kFreshFor = 1;
constexpr double kRefreshPatience = 2;

bool IsBuildStep(const std::string& name) { return name.starts_with(kBuildCachePrefix); }

std::string KeyOfName(const std::string& project, const std::string& name) {
  return store::EntryKey(IsBuildStep(name) ? store::kSteps : store::kNames, project, name);
}

Failure NoSuchImage(const std::string& name) {
  return Fail(Code::kNotFound, "there is no image named " + name);
}

bool IsMiss(const Result<ImageInfo>& image) {
  return !image && image.error().code == Code::kNotFound;
}

}  // namespace

NameTable::NameTable(Loop& loop, std::shared_ptr<store::ObjectStore> objects, bool clustered)
    : loop_(loop),
      objects_(std::move(objects)),
      clustered_(clustered),
      finders_(kFinderThreads),
      others_(kOtherThreads) {}

Task<ImageInfo> NameTable::Find(std::string project, std::string name) {
  const std::string key = KeyOfName(project, name);
  const double asked = SteadyTime();
  while (true) {
    if (known_.size() >= kMaxKnownNames && !known_.contains(key)) known_.erase(known_.begin());
    Known& known = known_[key];
    const std::optional<ImageInfo> last = known.image;
    if (last && asked < known.fresh_until) co_return *last;
    if (!known.lookup) {
      known.lookup = std::make_shared<Lookup>();
      known.lookup->started = SteadyTime();
      loop_.Start("look up an image", LookUp(key, name, known.lookup));
    }
    const std::shared_ptr<Lookup> lookup = known.lookup;
    const double patience = last ? lookup->started + kRefreshPatience - SteadyTime() : kForever;
    if (patience > 0) co_await lookup->ended.Wait(patience);

    const Result<ImageInfo> image = lookup->result.value_or(Fail(Code::kUnavailable, "no answer"));
    if (last && !image && image.error().code == Code::kUnavailable) co_return *last;
    // The name may have been made between the start of that lookup and this question.
    if (!(IsMiss(image) || clustered_) || lookup->started >= asked) co_return image;
  }
}

Task<> NameTable::LookUp(std::string key, std::string name, std::shared_ptr<Lookup> lookup) {
  auto read = [&]() -> Result<ImageInfo> {
    const auto found = store::ReadEntry(*objects_, key);
    if (!found) return Fail("image " + name, found.error());
    const std::optional<store::Entry>& entry = *found;
    if (!entry) return NoSuchImage(name);
    return DecodeRecord(name, entry->value);
  };
  const Result<ImageInfo> image = co_await finders_.Run(read);
  lookup->result = image;
  lookup->ended.NotifyAll();

  const auto found = known_.find(key);
  if (found == known_.end() || found->second.lookup != lookup) co_return Ok();  // Changed since.
  Known& known = found->second;
  known.lookup.reset();
  if (image && !IsBuildStep(name)) {
    known.image = *image;
    known.fresh_until = clustered_ ? 0 : lookup->started + kFreshFor;
  } else if (known.image && !image && image.error().code == Code::kUnavailable) {
    known.fresh_until = SteadyTime() + kFreshFor;
  } else {
    known_.erase(found);
  }
  co_return Ok();
}

Task<std::vector<ImageInfo>> NameTable::List(std::string project) {
  auto list = [&]() -> Result<std::vector<ImageInfo>> {
    DSEC_LET(const auto entries,
             store::ReadEntries(*objects_, store::ProjectPrefix(store::kNames, project)));
    std::vector<ImageInfo> images;
    for (const auto& [key, entry] : entries) {
      auto image = entry ? DecodeRecord(entry->label, entry->value) : Fail(entry.error());
      if (image) {
        images.push_back(std::move(*image));
      } else {
        // A check reports it.
        log::Warning("unreadable_name", {{"object", key}, {"error", image.error().message}});
      }
    }
    std::ranges::sort(images, {}, &ImageInfo::name);
    return images;
  };
  co_return co_await others_.Run(list);
}

Task<> NameTable::Remove(std::string project, std::string name) {
  const std::string key = KeyOfName(project, name);
  auto remove = [&]() -> Result<> {
    // Unlike Exists, Get tells a missing bucket from a missing name.
    const auto entry = store::ReadEntry(*objects_, key);
    if (!entry && entry.error().code != Code::kLayerUnavailable) return Fail(entry.error());
    if (entry && !entry->has_value()) return NoSuchImage(name);
    return objects_->Delete(key);
  };
  auto removed = co_await others_.Run(remove);
  known_.erase(key);
  co_return removed;
}

Result<> NameTable::Write(const std::string& project, const ImageInfo& image,
                          const LayerStore& layers) const {
  store::Entry entry{.label = image.name, .value = EncodeRecord(image)};
  if (!DecodeRecord(image.name, entry.value)) {
    return Fail(Code::kInvalidArgument,
                "the image's variables, user, directory or commands hold a NUL or are not UTF-8");
  }
  for (const LayerInfo& layer : image.layers) entry.layers.push_back(layer.digest);
  DSEC_TRY(layers.Keep(entry.layers));
  DSEC_TRY(layers.Verify());
  return objects_->Put(KeyOfName(project, image.name), store::EncodeEntry(entry));
}

void NameTable::Changed(const std::string& project, const std::string& name,
                        const Result<ImageInfo>& image) {
  const auto found = known_.find(KeyOfName(project, name));
  if (image && !IsBuildStep(name) && (found != known_.end() || known_.size() < kMaxKnownNames)) {
    // Not fresh, since another writer may have come later.
    known_[KeyOfName(project, name)] = {.image = *image};
  } else if (found != known_.end()) {
    found->second = {.image = std::move(found->second.image)};
  }
}

}  // namespace dsec::image
