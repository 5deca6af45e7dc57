#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "image/data_file.h"
#include "image/input.h"
#include "image/tree.h"
#include "store/layer_index.h"
#include "store/store.h"

namespace dsec {
class CachingMounts;
}

namespace dsec::image {

// A layer being made, in a folder of its own.
class LayerDraft {
 public:
  // Makes the folder.
  static Result<LayerDraft> Start(std::string folder);

  DataFile& Data() { return data_; }
  // Writes the metadata and makes the index. `data` reads what Data().Finish() returned.
  Result<> Seal(const Node& root, Input& data);

  const std::string& Folder() const { return folder_; }
  // Known once sealed.
  const std::string& Digest() const { return digest_; }
  const store::LayerIndex& Index() const { return index_; }

 private:
  LayerDraft(std::string folder, Fd data) : folder_(std::move(folder)), data_(std::move(data)) {}

  std::string folder_;
  DataFile data_;
  store::LayerIndex index_;
  std::string digest_;
};

// One operation's use of the shared store. Every layer that it touches is held against clean-ups
// until its last copy goes. Blocks, also when destroyed; safe from any thread.
class LayerStore {
 public:
  struct Remembered {
    std::string digest;
    std::string value;
  };

  // Metadata looks in `cache` first, if there is one, which must then outlive this.
  LayerStore(store::Store shared, std::string project, const CachingMounts* cache = nullptr);

  // kNotFound if one of them is not in the store.
  Result<> Keep(const std::vector<std::string>& digests) const;
  // False if the layer is gone or known to be damaged.
  Result<bool> IsSound(const std::string& digest) const;
  // Fails if the hold may have lapsed.
  Result<> Verify() const;

  // `advance` is told of bytes as they are stored, and an error from it ends the work.
  Result<> Publish(const LayerDraft& draft, std::function<Result<>(int64_t)> advance = {}) const;
  // Publishes a layer with the data of `digest` and the tree `root`, and returns its digest.
  Result<std::string> Derive(const std::string& digest, const Node& root) const;

  // Both are checked against the digest.
  Result<std::string> Metadata(const std::string& digest) const;
  Result<std::unique_ptr<Input>> Data(const std::string& digest, int64_t offset,
                                      int64_t size) const;

  // The project's notes on published layers. A note does not keep its layer, and is not recalled
  // once the layer is gone or known to be damaged.
  Result<> Remember(const std::string& key, const std::string& digest,
                    const std::string& value) const;
  Result<std::optional<Remembered>> Recall(const std::string& key) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace dsec::image
