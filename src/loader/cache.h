#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "loader/board.h"

namespace dsec::loader {

// Plain files named by their SHA-256, within a size limit; the least recently used go first. It is
// only ever an aid: what it cannot keep or read back is simply absent. Blocks. Safe from any
// thread, but calls of Get and Put for one hash must not overlap.
class Cache {
 public:
  // Takes over what the data directory's cache holds. Nothing is kept until there is a limit.
  Cache(const std::string& data_dir, Counters& counters);

  // For another process than the one that writes the cache. An entry that is not whole is absent.
  static std::optional<std::string> Peek(const std::string& data_dir, const std::string& hash);

  void SetLimit(int64_t bytes);
  int64_t Limit() const { return limit_; }
  // What an entry counts toward the limit.
  static int64_t Footprint(int64_t size);

  // Empty unless the content has that hash.
  std::optional<std::string> Get(const std::string& hash);
  void Put(const std::string& hash, std::string_view bytes);
  // Without reading it.
  bool Has(const std::string& hash);

 private:
  struct Entry {
    std::string hash;
    int64_t footprint;
  };

  std::string PathTo(const std::string& hash) const;
  // These three need the lock.
  void Remember(const std::string& hash, int64_t size);
  void Drop(const std::string& hash);
  void MakeRoom(int64_t footprint);

  const std::string folder_;
  Counters& counters_;
  std::atomic<int64_t> limit_ = 0;
  std::atomic<bool> writable_ = true;
  std::mutex mutex_;
  std::list<Entry> by_age_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> entries_;
};

}  // namespace dsec::loader
