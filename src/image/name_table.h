#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/loop.h"
#include "image/layer_store.h"
#include "model/image.h"
#include "store/object_store.h"

namespace dsec::image {

// Each project's names, which live in the shared store. Names are given in full.
class NameTable {
 public:
  NameTable(Loop& loop, std::shared_ptr<store::ObjectStore> objects, bool clustered);

  // Every create asks, so an answer serves for a second, and for longer while the store is down or
  // slow. A miss is never kept. If `clustered`, the caller may just have moved the name through
  // another node, so an answer serves only for the latter.
  Task<ImageInfo> Find(std::string project, std::string name);
  // By name, without the steps of builds.
  Task<std::vector<ImageInfo>> List(std::string project);
  Task<> Remove(std::string project, std::string name);

  // Blocks; safe from any thread. Holds the image's layers in `layers` first. Call Changed next.
  Result<> Write(const std::string& project, const ImageInfo& image,
                 const LayerStore& layers) const;
  void Changed(const std::string& project, const std::string& name, const Result<ImageInfo>& image);

 private:
  struct Lookup {
    double started = 0;
    std::optional<Result<ImageInfo>> result;
    Condition ended;
  };
  struct Known {
    std::optional<ImageInfo> image;
    double fresh_until = 0;
    std::shared_ptr<Lookup> lookup;  // Shared by all who ask meanwhile.
  };

  Task<> LookUp(std::string key, std::string name, std::shared_ptr<Lookup> lookup);

  Loop& loop_;
  const std::shared_ptr<store::ObjectStore> objects_;
  bool clustered_;
  std::map<std::string, Known> known_;  // By key in the store.
  Workers finders_;
  Workers others_;
};

}  // namespace dsec::image
