#include "loader/cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "base/files.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"
#include "store/layout.h"

namespace dsec::loader {
namespace {

std::string CacheFolderIn(const std::string& data_dir) { return data_dir + "/cache/v1/"; }
std::string CachePlaceOf(const std::string& hash) { return hash.substr(0, 2) + "/" + hash; }

std::vector<std::string> NamesIn(const std::string& folder) {
  return ListDir(AT_FDCWD, folder).value_or(std::vector<std::string>());
}

}  // namespace

Cache::Cache(const std::string& data_dir, Counters& counters)
    : folder_(CacheFolderIn(data_dir)), counters_(counters) {
  std::vector<std::tuple<time_t, long, std::string, int64_t>> found;
  for (const std::string& group : NamesIn(folder_)) {
    for (std::string& hash : NamesIn(folder_ + group)) {
      struct stat status{};
      if (!store::IsHash(hash) || hash.substr(0, 2) != group) continue;
      if (stat(PathTo(hash).c_str(), &status) != 0) continue;
      found.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, std::move(hash),
                         status.st_size);
    }
  }
  std::ranges::sort(found);
  for (const auto& [seconds, nanoseconds, hash, size] : found) Remember(hash, size);
}

std::optional<std::string> Cache::Peek(const std::string& data_dir, const std::string& hash) {
  Result<std::string> bytes = ReadFile(AT_FDCWD, CacheFolderIn(data_dir) + CachePlaceOf(hash));
  if (!bytes || Sha256Hex(*bytes) != hash) return std::nullopt;
  return std::move(*bytes);
}

int64_t Cache::Footprint(int64_t size) {
  constexpr int64_t kBlock = 4096;
  return (size + kBlock - 1) / kBlock * kBlock;
}

std::string Cache::PathTo(const std::string& hash) const { return folder_ + CachePlaceOf(hash); }

void Cache::Remember(const std::string& hash, int64_t size) {
  const auto entry = by_age_.insert(by_age_.end(), {hash, Footprint(size)});
  entries_.emplace(entry->hash, entry);
  counters_.cache_bytes += entry->footprint;
}

void Cache::Drop(const std::string& hash) {
  unlink(PathTo(hash).c_str());
  const auto found = entries_.find(hash);
  if (found == entries_.end()) return;
  const auto entry = found->second;
  counters_.cache_bytes -= entry->footprint;
  entries_.erase(found);
  by_age_.erase(entry);
}

void Cache::MakeRoom(int64_t footprint) {
  while (!by_age_.empty() && counters_.cache_bytes + footprint > limit_) Drop(by_age_.front().hash);
}

void Cache::SetLimit(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
  MakeRoom(0);
}

bool Cache::Has(const std::string& hash) {
  const std::scoped_lock lock(mutex_);
  return entries_.contains(hash);
}

std::optional<std::string> Cache::Get(const std::string& hash) {
  int64_t footprint = 0;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(hash);
    if (found == entries_.end()) return std::nullopt;
    by_age_.splice(by_age_.end(), by_age_, found->second);
    footprint = found->second->footprint;
  }
  const Result<Fd> file = OpenAt(AT_FDCWD, PathTo(hash), O_RDONLY);
  if (file) {
    Result<std::string> bytes = ReadAt(file->Get(), 0, footprint);
    if (bytes && Sha256Hex(*bytes) == hash) {
      futimens(file->Get(), nullptr);  // The order of use outlasts this process.
      ++counters_.cache_hits;
      return std::move(*bytes);
    }
    ++counters_.cache_damaged;
    log::Warning("damaged cache entry", {{"hash", hash}});
  }
  const std::scoped_lock lock(mutex_);
  Drop(hash);
  return std::nullopt;
}

// Neither synced nor renamed into place, since an entry that a crash cut short fails its check.
void Cache::Put(const std::string& hash, std::string_view bytes) {
  const int64_t footprint = Footprint(std::ssize(bytes));
  {
    const std::scoped_lock lock(mutex_);
    if (entries_.contains(hash) || footprint > limit_) return;
    MakeRoom(footprint);
    Remember(hash, std::ssize(bytes));
  }
  const std::string path = PathTo(hash);
  Result<> written = WriteFile(AT_FDCWD, path, bytes, 0600);
  // From the folder down only, so as not to bring back a data directory that was removed.
  if (!written && MakeDir(AT_FDCWD, ParentOf(ParentOf(ParentOf(path))), 0700) &&
      MakeDirs(AT_FDCWD, ParentOf(path), 0700)) {
    written = WriteFile(AT_FDCWD, path, bytes, 0600);
  }
  if (writable_.exchange(written.has_value())) log::IfFailed("write to the cache", written);
  const std::scoped_lock lock(mutex_);
  // It may have been evicted while it was written.
  if (!written || !entries_.contains(hash)) Drop(hash);
}

}  // namespace dsec::loader
