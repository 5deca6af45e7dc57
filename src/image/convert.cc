#include "image/convert.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/files.h"
#include "base/text.h"
#include "image/decompress.h"
#include "image/digest.h"
#include "image/disk.h"
#include "image/layer_builder.h"
#include "image/manifest.h"
#include "image/options.h"
#include "image/platform.h"
#include "image/record.h"
#include "image/refusal.h"
#include "image/stored_trees.h"
#include "model/disk_image.h"

namespace dsec::image {
namespace {

class HashedInput : public Input {
 public:
  explicit HashedInput(Input& source) : source_(source) {}

  Result<size_t> Read(std::span<char> buffer) override {
    DSEC_LET(const size_t count, source_.Read(buffer));
    hash_.Update({buffer.data(), count});
    return count;
  }

  // Reads the rest, and compares the whole with `digest`.
  Result<> Check(std::string_view what, std::string_view digest) {
    DSEC_TRY(Drain());
    return CheckDigest(what, digest, std::string(kDigestPrefix) + Hex(hash_.Finish()));
  }

 private:
  Input& source_;
  Sha256 hash_;
};

// Names an OCI layer's conversion, which depends on the layers beneath it and on its place.
class Chain {
 public:
  // Raise the number whenever the same tar would give another layer.
  explicit Chain(const Names& place) : key_(fmt::format("1 /{}", fmt::join(place, "/"))) {}

  const std::string& Next(const std::string& diff_id) {
    return key_ = Sha256Hex(Sha256Hex(key_) + diff_id);
  }

 private:
  std::string key_;
};

Result<std::optional<LayerInfo>> RecallLayer(const LayerStore& store, const std::string& key) {
  DSEC_LET(const auto known, store.Recall(key));
  const auto size = known ? ParseInt(known->value) : std::nullopt;
  if (!size) return std::nullopt;
  return LayerInfo{known->digest, *size};
}

class Converter {
 public:
  Converter(const Conversion& conversion, Names place, const LayerStore& store)
      : conversion_(conversion),
        place_(std::move(place)),
        store_(store),
        budget_(conversion.limits),
        trees_(store) {}

  Result<ImageInfo> Run(Fd archive) {
    const std::optional<ImageInfo>& onto = conversion_.options.onto;
    auto image = onto ? AddChange(std::move(archive), *onto) : AddArchive(std::move(archive));
    DSEC_TRY(trees_.Status());  // First, since it may be why the archive was refused.
    if (!image) return image;
    image->layers = stack_;
    DSEC_TRY(Publish());
    return image;
  }

 private:
  struct Layer {
    LayerDraft draft;
    std::shared_ptr<Node> root;
    Extent data;
    int64_t size = 0;
    std::string key;  // In the chain, if it is an OCI layer.
  };

  // Every archive is first read as if it were a layer. That makes the files of an OCI layout or of
  // `docker save` addressable, whatever their order, compression and links.
  Result<ImageInfo> AddArchive(Fd archive) {
    DSEC_LET(const std::string head, ReadAt(archive.Get(), 0, kDiskHeadSize));
    if (LooksLikeDisk(head)) return AddDisk(archive, head);
    DSEC_LET(Layer outer, ReadArchive(std::move(archive)));
    const Node* top = outer.root.get();
    for (const std::string_view name : place_) top = top ? top->Child(name).get() : nullptr;
    if (top == nullptr || top->children->empty()) return Invalid("the archive is empty");

    DSEC_LET(auto manifest, FindManifest(*top, conversion_.name));
    if (!manifest) {
      if (place_.empty()) DSEC_TRY(CheckPrograms(*top));
      DSEC_TRY(Keep(std::move(outer), "indexing the layer"));
      return ImageInfo{};
    }
    budget_ = Budget(conversion_.limits);
    DSEC_TRY(AddLayers(manifest->layers));
    if (!place_.empty()) return ImageInfo{};  // Its settings name paths that have moved.
    DSEC_TRY(AddWorkdir(manifest->settings.context.cwd));
    return std::move(manifest->settings);
  }

  Result<ImageInfo> AddDisk(const Fd& file, std::string_view head) {
    if (!conversion_.options.at.empty() || !conversion_.options.env.empty()) {
      return Fail(Code::kInvalidArgument, "a disk boots as it is, so it takes neither at nor env");
    }
    const off_t size = lseek(file.Get(), 0, SEEK_END);
    DSEC_TRY(Sys(size, "measure the disk"));
    DSEC_TRY(ExamineDisk(head, size));
    ExtentInput bytes({file.Get(), 0, size});
    WatchedInput reported(bytes, Reporter("reading the disk", size));
    DSEC_LET(Layer layer,
             Build([&](LayerBuilder& builder) { return AddDiskFile(builder, reported, size); }));
    DSEC_TRY(Keep(std::move(layer), "indexing the disk"));
    return ImageInfo{};
  }

  Result<ImageInfo> AddChange(Fd archive, const ImageInfo& onto) {
    for (const LayerInfo& lower : onto.layers) {
      DSEC_LET(StoredTrees::Tree tree, trees_.Open(lower.digest));
      DSEC_TRY(Reuse(lower, std::move(tree)));
    }
    DSEC_LET(Layer layer, ReadArchive(std::move(archive)));
    if (layer.root->children->empty() && !stack_.empty()) return onto;
    DSEC_TRY(Keep(std::move(layer), "indexing the layer"));
    DSEC_TRY(budget_.CheckLayers(std::ssize(stack_)));
    return onto;
  }

  Result<> Publish() {
    for (size_t i = 0; i < kept_.size(); ++i) {
      const Layer& layer = kept_[i];
      const store::LayerIndex& index = layer.draft.Index();
      Progress progress{fmt::format("storing new layer {} of {}", i + 1, kept_.size()), 0,
                        index.DataSize() + index.MetadataSize()};
      DSEC_TRY(store_.Publish(layer.draft, [&](int64_t bytes) {
        progress.done += bytes;
        return conversion_.report(progress);
      }));
      progress.done = progress.total;
      DSEC_TRY(conversion_.report(progress));
      if (layer.key.empty()) continue;
      DSEC_TRY(store_.Remember(layer.key, layer.draft.Digest(), std::to_string(layer.size)));
    }
    return {};
  }

  WatchedInput::Watch Reporter(std::string step, int64_t total) const {
    return [this, progress = Progress{std::move(step), 0, total}](std::string_view bytes) mutable {
      progress.done += std::ssize(bytes);
      return conversion_.report(progress);
    };
  }

  Result<Layer> Build(const std::function<Result<>(LayerBuilder&)>& fill) {
    DSEC_LET(auto draft, LayerDraft::Start(fmt::format("{}/{}", conversion_.scratch, drafts_++)));
    LayerBuilder builder(merged_, place_, draft.Data(), budget_);
    DSEC_TRY(fill(builder));
    DSEC_LET(Node root, builder.Finish());
    DSEC_LET(const Extent data, draft.Data().Finish());
    return Layer{std::move(draft), std::make_shared<Node>(std::move(root)), data, builder.Size()};
  }

  Result<Layer> BuildFromTar(Input& tar, EndMarker marker) {
    int64_t length = 0;
    WatchedInput bounded(tar, [&](std::string_view bytes) {
      length += std::ssize(bytes);
      return budget_.CheckStream(length);
    });
    return Build([&](LayerBuilder& builder) {
      return ReadTar(bounded, marker, [&](Entry entry, Input& contents) {
        return builder.Add(std::move(entry), contents);
      });
    });
  }

  Result<Layer> ReadArchive(Fd archive) {
    const Fd file = std::move(archive);  // Closed on return, which frees its disk.
    const off_t size = lseek(file.Get(), 0, SEEK_END);
    DSEC_TRY(Sys(size, "measure the archive"));
    ExtentInput bytes({file.Get(), 0, size});
    WatchedInput reported(bytes, Reporter("reading the archive", size));
    DSEC_LET(const auto tar, Decompress(reported));
    return BuildFromTar(*tar, EndMarker::kRequired);
  }

  Result<Layer> ReadBlob(const LayerBlob& blob, const std::string& label) {
    // Checked first, so that damage is called a wrong digest and not whatever it leads to.
    if (!blob.digest.empty()) {
      FileInput bytes(*blob.bytes);
      WatchedInput reported(bytes, Reporter("checking " + label, blob.bytes->size));
      DSEC_TRY(HashedInput(reported).Check("its blob", blob.digest));
    }
    FileInput bytes(*blob.bytes);
    WatchedInput reported(bytes, Reporter("converting " + label, blob.bytes->size));
    DSEC_LET(const auto tar, Decompress(reported));
    HashedInput hashed(*tar);
    DSEC_LET(Layer layer, BuildFromTar(hashed, EndMarker::kOptional));
    DSEC_TRY(hashed.Check("its tar (diff_id)", blob.diff_id));
    return layer;
  }

  Result<> AddLayers(const std::vector<LayerBlob>& blobs) {
    if (blobs.empty()) return Invalid("the image is empty: it has no layers");
    DSEC_TRY(budget_.CheckLayers(std::ssize(blobs)));
    Chain chain(place_);
    bool all_left_out = true;
    for (size_t i = 0; i < blobs.size(); ++i) {
      const std::string label = fmt::format("layer {} of {}", i + 1, blobs.size());
      auto added = AddLayer(blobs[i], chain.Next(blobs[i].diff_id), label);
      all_left_out = all_left_out && blobs[i].bytes == nullptr;
      if (added) continue;
      // Only the lowest layers are ever left out on purpose.
      if (added.error().code == Code::kNotFound && !all_left_out) {
        added.error().code = Code::kInvalidImage;
      }
      return Fail(label, added.error());
    }
    return {};
  }

  Result<> AddLayer(const LayerBlob& blob, const std::string& key, const std::string& label) {
    DSEC_LET(const auto known, RecallLayer(store_, key));
    if (known) {
      DSEC_TRY(conversion_.report({"skipping " + label + ": it is in the store"}));
      auto tree = trees_.Open(known->digest);
      if (tree) return Reuse(*known, std::move(*tree));
      if (blob.bytes == nullptr) return Fail(tree.error());  // Else converting may mend it.
    }
    if (blob.bytes == nullptr) {
      return Fail(Code::kNotFound,
                  "the archive lacks " + Quoted(blob.path) +
                      ", and the store does not have that layer; if a clean-up removed it during a "
                      "pull, pull again");
    }
    DSEC_LET(Layer layer, ReadBlob(blob, label));
    layer.key = key;
    return Keep(std::move(layer), "indexing " + label);
  }

  // Docker makes a missing WORKDIR as a container starts. A layer of its own does so here, and
  // leaves the others identical to their copies in other images.
  Result<> AddWorkdir(const std::string& path) {
    if (path.empty() || Find(merged_, path) != nullptr) return {};
    ExtentInput nothing({});
    auto layer = Build([&](LayerBuilder& builder) { return builder.Add({.path = path}, nothing); });
    if (!layer) return Fail("WORKDIR " + Quoted(path), layer.error());
    return Keep(std::move(*layer), "making the working directory");
  }

  Result<> Keep(Layer layer, std::string step) {
    ExtentInput bytes(layer.data);
    WatchedInput reported(bytes, Reporter(std::move(step), layer.data.size));
    DSEC_TRY(layer.draft.Seal(*layer.root, reported));
    Push({layer.draft.Digest(), layer.size}, std::move(layer.root));
    kept_.push_back(std::move(layer));
    return {};
  }

  Result<> Reuse(const LayerInfo& layer, StoredTrees::Tree tree) {
    Push(layer, std::move(tree.root));
    return budget_.AddLayer(layer.size, tree.entries);
  }

  void Push(const LayerInfo& layer, std::shared_ptr<Node> root) {
    Merge(merged_, std::move(root));
    // overlayfs refuses a layer that appears twice. The upper copy hides all of the lower one.
    std::erase_if(stack_, [&](const LayerInfo& lower) { return lower.digest == layer.digest; });
    stack_.push_back(layer);
  }

  const Conversion& conversion_;
  const Names place_;
  const LayerStore& store_;
  Budget budget_;
  int drafts_ = 0;
  // These two hold what merged_ points into.
  StoredTrees trees_;
  std::deque<Layer> kept_;
  Node merged_;
  std::vector<LayerInfo> stack_;
};

}  // namespace

Result<ImageInfo> Convert(Fd archive, const Conversion& conversion, const LayerStore& store) {
  DSEC_LET(Names place, CheckOptions(conversion.options));
  DSEC_LET(ImageInfo image, Converter(conversion, std::move(place), store).Run(std::move(archive)));
  for (const auto& [name, value] : conversion.options.env) image.added_env[name] = value;
  return Stamped(std::move(image), conversion.name);
}

Result<int> ConvertedLayers(const std::vector<std::string>& diff_ids, const LayerStore& store) {
  Chain chain({});
  int count = 0;
  for (const std::string& diff_id : diff_ids) {
    DSEC_LET(const auto known, RecallLayer(store, chain.Next(diff_id)));
    if (!known) break;
    ++count;
  }
  return count;
}

}  // namespace dsec::image
