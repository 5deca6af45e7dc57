#include "image/layer_store.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/files.h"
#include "image/digest.h"
#include "image/erofs.h"
#include "image/layer_chunks.h"
#include "model/layer_cache.h"
#include "store/entry.h"
#include "store/hold.h"
#include "store/layer_reader.h"
#include "store/layout.h"
#include "store/publish.h"

namespace dsec::image {
namespace {

// Fills in the metadata of an index that has its data.
std::string AddMetadata(const Node& root, store::LayerIndex& index) {
  index.metadata.clear();
  std::string metadata = ErofsMetadata(root, index.DataSize(), store::EncodeIndex(index));
  index.metadata = store::CutMetadata(metadata);
  return metadata;
}

std::optional<std::string> CachedMetadata(const CachingMounts* cache, const std::string& digest) {
  const auto hash = store::HashIn(digest);
  if (cache == nullptr || !hash) return std::nullopt;
  const auto index = store::DecodeIndex(cache->Cached(*hash).value_or(""));
  if (!index) return std::nullopt;
  std::string metadata;
  for (const store::Chunk& chunk : index->metadata) {
    const auto bytes = cache->Cached(chunk.sha256);
    if (!bytes) return std::nullopt;
    metadata += *bytes;
  }
  return metadata;
}

class StoredInput : public Input {
 public:
  // `skip` bytes of `chunks` come before the range.
  StoredInput(store::LayerReader& reader, std::span<const store::Chunk> chunks, int64_t skip,
              int64_t size)
      : reader_(reader), chunks_(chunks), skip_(skip), left_(size) {}

  Result<size_t> Read(std::span<char> buffer) override {
    if (left_ == 0) return 0;
    while (unread_.empty()) {
      if (chunks_.empty()) return Fail(Code::kInternal, "a file lies outside its layer's data");
      if (skip_ >= chunks_.front().size) {
        skip_ -= chunks_.front().size;
      } else {
        DSEC_LET(bytes_, reader_.ReadChunk(chunks_.front()));
        unread_ = std::string_view(bytes_).substr(std::exchange(skip_, 0));
      }
      chunks_ = chunks_.subspan(1);
    }
    const size_t count = unread_.copy(buffer.data(), std::min<size_t>(buffer.size(), left_));
    unread_.remove_prefix(count);
    left_ -= static_cast<int64_t>(count);
    return count;
  }

 private:
  store::LayerReader& reader_;
  std::span<const store::Chunk> chunks_;
  int64_t skip_;
  int64_t left_;
  std::string bytes_;
  std::string_view unread_;
};

}  // namespace

Result<LayerDraft> LayerDraft::Start(std::string folder) {
  DSEC_TRY(MakeDir(AT_FDCWD, folder, 0700));
  DSEC_LET(Fd data, OpenAt(AT_FDCWD, folder + "/data", O_RDWR | O_CREAT | O_EXCL, 0600));
  return LayerDraft(std::move(folder), std::move(data));
}

Result<> LayerDraft::Seal(const Node& root, Input& data) {
  DSEC_LET(index_.chunks, CutIntoChunks(data));
  const std::string metadata = AddMetadata(root, index_);
  digest_ = DigestOf(store::EncodeIndex(index_));
  return WriteFile(AT_FDCWD, folder_ + "/metadata", metadata, 0600);
}

struct LayerStore::State {
  State(store::Store shared, std::string owner, const CachingMounts* at_hand)
      : objects(shared.objects),
        project(std::move(owner)),
        cache(at_hand),
        reader(objects, shared.read_mb_per_second),
        hold(std::move(shared)) {}

  // The result lasts as long as this.
  Result<const store::LayerIndex*> IndexOf(const std::string& digest) {
    const std::scoped_lock lock(mutex);
    if (!indexes.contains(digest)) {
      DSEC_TRY(hold.KeepLayers({digest}));
      DSEC_LET(store::LayerIndex index, reader.ReadIndex(digest));
      indexes.emplace(digest, std::move(index));
    }
    return &indexes.at(digest);
  }

  Result<bool> IsSound(const std::string& digest) {
    const auto index = IndexOf(digest);
    if (!index) {
      const Code code = index.error().code;
      if (code == Code::kNotFound || code == Code::kLayerUnavailable) return false;
      return Fail(index.error());
    }
    DSEC_LET(const auto damaged, store::ListDamaged(*objects));
    const auto is_damaged = [&](const store::Chunk& c) { return damaged.contains(c.sha256); };
    return std::ranges::none_of((*index)->metadata, is_damaged) &&
           std::ranges::none_of((*index)->chunks, is_damaged);
  }

  const std::shared_ptr<store::ObjectStore> objects;
  const std::string project;
  const CachingMounts* const cache;
  store::LayerReader reader;
  store::Hold hold;
  std::mutex mutex;
  std::map<std::string, store::LayerIndex> indexes;
};

LayerStore::LayerStore(store::Store shared, std::string project, const CachingMounts* cache)
    : state_(std::make_shared<State>(std::move(shared), std::move(project), cache)) {}

Result<> LayerStore::Keep(const std::vector<std::string>& digests) const {
  return state_->hold.KeepLayers(digests);
}

Result<bool> LayerStore::IsSound(const std::string& digest) const {
  return state_->IsSound(digest);
}

Result<> LayerStore::Verify() const { return state_->hold.Verify(); }

Result<> LayerStore::Publish(const LayerDraft& draft,
                             std::function<Result<>(int64_t)> advance) const {
  DSEC_LET(const std::string metadata,
           ReadFile(AT_FDCWD, draft.Folder() + "/metadata", draft.Index().MetadataSize()));
  DSEC_LET(const Fd data, OpenAt(AT_FDCWD, draft.Folder() + "/data", O_RDONLY));
  DSEC_TRY(store::PublishLayer(*state_->objects, state_->hold, draft.Index(),
                               {metadata, data.Get(), std::move(advance)}));
  return {};
}

Result<std::string> LayerStore::Derive(const std::string& digest, const Node& root) const {
  DSEC_LET(const store::LayerIndex* original, state_->IndexOf(digest));
  store::LayerIndex index = *original;
  const std::string metadata = AddMetadata(root, index);
  return store::PublishLayer(*state_->objects, state_->hold, index, {metadata});
}

Result<std::string> LayerStore::Metadata(const std::string& digest) const {
  if (auto cached = CachedMetadata(state_->cache, digest)) return std::move(*cached);
  DSEC_LET(const store::LayerIndex* index, state_->IndexOf(digest));
  return state_->reader.ReadMetadata(*index);
}

Result<std::unique_ptr<Input>> LayerStore::Data(const std::string& digest, int64_t offset,
                                                int64_t size) const {
  DSEC_LET(const store::LayerIndex* index, state_->IndexOf(digest));
  return std::make_unique<StoredInput>(state_->reader, index->chunks, offset, size);
}

Result<> LayerStore::Remember(const std::string& key, const std::string& digest,
                              const std::string& value) const {
  return state_->objects->Write(store::EntryKey(store::kNotes, state_->project, key),
                                store::EncodeEntry({.layers = {digest}, .value = value}));
}

Result<std::optional<LayerStore::Remembered>> LayerStore::Recall(const std::string& key) const {
  auto read =
      store::ReadEntry(*state_->objects, store::EntryKey(store::kNotes, state_->project, key));
  if (!read && read.error().code == Code::kLayerUnavailable) return std::nullopt;
  DSEC_LET(auto note, std::move(read));
  if (!note || note->layers.empty()) return std::nullopt;
  DSEC_LET(const bool sound, state_->IsSound(note->layers[0]));
  if (!sound) return std::nullopt;
  return Remembered{std::move(note->layers[0]), std::move(note->value)};
}

}  // namespace dsec::image
