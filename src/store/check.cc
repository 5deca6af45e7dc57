#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "store/entry.h"
#include "store/layer_reader.h"
#include "store/layout.h"
#include "store/parallel.h"
#include "store/publish.h"
#include "store/upkeep.h"

namespace dsec::store {
namespace {

constexpr const char* kNewerProblem = "newer format";

const char* ProblemIn(const Error& error) {
  if (error.system_error == kNewerFormat) return kNewerProblem;
  return error.system_error == kMissingObject ? "missing" : "damaged";
}

class Checker {
 public:
  Checker(const Store& store, const std::string& project, const Legible& legible,
          const Report& report)
      : objects_(*store.objects),
        reader_(store.objects, store.read_mb_per_second),
        prefix_(ProjectPrefix(kNames, project)),
        legible_(legible),
        report_(report) {}

  Result<StoreReport> Run() {
    DSEC_TRY(report_({"reading the names and indexes"}));
    DSEC_LET(marked_, ListDamaged(objects_));
    DSEC_LET(auto names, ReadEntries(objects_, prefix_));
    std::set<std::string> distinct;
    for (const ListedEntry& name : names) {
      if (name.entry) distinct.insert(name.entry->layers.begin(), name.entry->layers.end());
    }
    const std::vector<std::string> layers(distinct.begin(), distinct.end());
    DSEC_TRY(InParallel(layers.size(), [&](size_t at) { return CheckIndex(layers[at]); }));
    DSEC_TRY(CheckChunks());

    StoreReport report{std::ssize(names), std::ssize(layers), std::ssize(chunks_),
                       reader_.FetchedBytes()};
    // Again, since what a clean-up took from an image that was removed meanwhile is no damage.
    if (!problems_.empty()) {
      DSEC_LET(names, ReadEntries(objects_, prefix_));
    }
    report.damage = Blame(names);
    return report;
  }

 private:
  struct Use {
    Chunk chunk;
    std::vector<const std::string*> layers;
  };
  struct Problem {
    std::string text;
    std::set<std::string> layers;
  };

  Result<> CheckIndex(const std::string& digest) {
    DSEC_LET(const std::string hash, HashIn(digest));
    const auto index = reader_.ReadIndex(digest);
    if (!index) return Note(kLayers + hash, index.error(), {&digest});
    DSEC_TRY(Unmark(hash));
    const std::scoped_lock lock(mutex_);
    for (const auto* chunks : {&index->metadata, &index->chunks}) {
      for (const Chunk& chunk : *chunks) {
        auto& layers = chunks_.try_emplace(chunk.sha256, Use{chunk}).first->second.layers;
        if (layers.empty() || layers.back() != &digest) layers.push_back(&digest);
      }
    }
    return {};
  }

  Result<> CheckChunks() {
    Progress progress{"checking chunks"};
    std::vector<const Use*> uses;
    for (const auto& [hash, use] : chunks_) {
      uses.push_back(&use);
      progress.total += use.chunk.size;
    }
    return InParallel(uses.size(), [&](size_t at) -> Result<> {
      const auto& [chunk, layers] = *uses[at];
      const auto bytes = reader_.ReadChunk(chunk);
      DSEC_TRY(bytes ? Unmark(chunk.sha256) : Note(ChunkKey(chunk.sha256), bytes.error(), layers));
      const std::scoped_lock lock(mutex_);
      progress.done += chunk.size;
      return report_(progress);
    });
  }

  Result<> Unmark(const std::string& hash) {
    return marked_.contains(hash) ? objects_.Erase(kDamaged + hash) : Ok();
  }

  // An outage says nothing of the object, and ends the check.
  Result<> Note(const std::string& key, const Error& error,
                const std::vector<const std::string*>& layers) {
    if (error.code != Code::kLayerUnavailable) return Fail(error);
    const std::scoped_lock lock(mutex_);
    Problem& problem = problems_[key];
    problem.text = ProblemIn(error);
    for (const std::string* layer : layers) problem.layers.insert(*layer);
    return {};
  }

  std::vector<StoreReport::Damage> Blame(const std::vector<ListedEntry>& names) const {
    std::vector<StoreReport::Damage> damage;
    std::multimap<std::string, std::string> users;
    for (const auto& [key, name] : names) {
      if (!name) {
        damage.push_back({key, ProblemIn(name.error())});
        continue;
      }
      // Its checksum holds, so it is as it was written.
      if (!legible_(name->value)) damage.push_back({key, kNewerProblem, {name->label}});
      for (const std::string& layer : name->layers) users.emplace(layer, name->label);
    }
    for (const auto& [key, problem] : problems_) {
      std::set<std::string> images;
      for (const std::string& layer : problem.layers) {
        for (auto [at, end] = users.equal_range(layer); at != end; ++at) images.insert(at->second);
      }
      if (!images.empty()) damage.push_back({key, problem.text, {images.begin(), images.end()}});
    }
    return damage;
  }

  ObjectStore& objects_;
  LayerReader reader_;
  const std::string prefix_;
  const Legible& legible_;
  const Report& report_;
  std::set<std::string> marked_;
  std::mutex mutex_;
  std::map<std::string, Use> chunks_;        // By hash.
  std::map<std::string, Problem> problems_;  // By key.
};

}  // namespace

Result<StoreReport> Check(const Store& store, const std::string& project, const Legible& legible,
                          const Report& report) {
  return Checker(store, project, legible, report).Run();
}

}  // namespace dsec::store
